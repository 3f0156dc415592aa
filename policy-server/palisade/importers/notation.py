"""Addresses and protocols as other tools write them, and as a policy file does."""

from palisade.errors import InvalidError, quote
from palisade.policy.addresses import Span, family_of, parse_address
from palisade.policy.ports import LAST_PORT, PROTOCOLS

_PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}


def parse_network(text: str) -> Span:
    """An address, a range, or a prefix whose host bits are ignored. It may have a netmask."""
    start, slash, mask = text.partition("/")
    if not slash:
        return Span.parse(text)
    address = parse_address(start)
    width = 32 if family_of(address) == 4 else 128
    if mask.isascii() and mask.isdigit() and len(mask) < 4 and int(mask) <= width:
        hosts = (1 << width - int(mask)) - 1
    elif (width == 32 and "." in mask) or (width == 128 and ":" in mask):
        hosts = ~parse_address(mask) & (1 << width) - 1
    else:
        raise InvalidError(
            f"{quote(text)} has no valid prefix length.", f"Give one from 0 to {width}."
        )
    if hosts & (hosts + 1):
        raise InvalidError(f"the mask of {quote(text)} has holes.", "Write it as several prefixes.")
    return Span(address & ~hosts, address | hosts)


def format_ports(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def format_service(protocol: int, first: int = 0, last: int = LAST_PORT) -> str:
    name = _PROTOCOL_NAMES.get(protocol, f"ip/{protocol}")
    return name if (first, last) == (0, LAST_PORT) else f"{name}/{format_ports(first, last)}"

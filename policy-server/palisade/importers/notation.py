"""Addresses and protocols as other tools write them, and as a policy file does."""

import re
from collections.abc import Mapping

from palisade.errors import InvalidError, quote
from palisade.policy.addresses import Span, family_of, parse_address
from palisade.policy.ports import LAST_PORT, PROTOCOLS

_PROTOCOLS = PROTOCOLS | {
    "ipencap": 4,
    "egp": 8,
    "ipv6": 41,
    "rsvp": 46,
    "ipv6-icmp": 58,
    "icmp6": 58,
    "eigrp": 88,
    "ipip": 94,
    "pim": 103,
    "ipcomp": 108,
    "l2tp": 115,
    "mh": 135,
    "mobility-header": 135,
}
# A few of /etc/services, which may differ between the gateway and this machine.
_PORTS = {
    "ftp": 21,
    "ssh": 22,
    "telnet": 23,
    "smtp": 25,
    "domain": 53,
    "bootps": 67,
    "bootpc": 68,
    "http": 80,
    "www": 80,
    "pop3": 110,
    "ntp": 123,
    "imap": 143,
    "snmp": 161,
    "bgp": 179,
    "ldap": 389,
    "https": 443,
    "isakmp": 500,
    "submission": 587,
    "imaps": 993,
    "pop3s": 995,
}
_DECIMAL = re.compile("0|[1-9][0-9]{0,4}")  # iptables takes a leading zero for octal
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
        raise InvalidError(
            f"the mask of {quote(text)} has holes.", "Write it as prefixes, such as 10.1.0.0/24."
        )
    return Span(address & ~hosts, address | hosts)


def parse_protocol(text: str) -> int:
    return parse_number(text, _PROTOCOLS, 254, "protocol")


def parse_ports(text: str, separator: str) -> tuple[int, int]:
    """A port, or a range of which either end may be left out."""
    start, found, end = text.partition(separator)
    ends = (start or "0", end or str(LAST_PORT)) if found else (start, start)
    first, last = (parse_number(each, _PORTS, LAST_PORT, "port") for each in ends)
    if first > last:
        raise InvalidError(f"{quote(text)} ends before it starts.", "Turn it round.")
    return first, last


def parse_number(text: str, names: Mapping[str, int], largest: int, kind: str) -> int:
    if _DECIMAL.fullmatch(text) and int(text) <= largest:
        return int(text)
    if text.lower() not in names:
        raise InvalidError(f"{quote(text)} is not a known {kind}.", "Write its number, in decimal.")
    return names[text.lower()]


def format_ports(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def format_service(protocol: int, first: int = 0, last: int = LAST_PORT) -> str:
    name = _PROTOCOL_NAMES.get(protocol, f"ip/{protocol}")
    return name if (first, last) == (0, LAST_PORT) else f"{name}/{format_ports(first, last)}"

"""Reading the packet that someone wants traced."""

from collections.abc import Callable
from datetime import UTC
from functools import partial

from palisade.errors import InvalidError, quote, suggest
from palisade.policy import fields
from palisade.policy.addresses import Span, family_of, parse_address
from palisade.policy.model import Packet, PolicyFile
from palisade.policy.ports import LAST_PORT, PROTOCOLS, Ports
from palisade.policy.sections.expectations import ONE_FAMILY
from palisade.policy.sections.filters import parse_dscp
from palisade.policy.sections.schedules import parse_time

_parse_port = partial(fields.integer, least=0, most=LAST_PORT)


def packet(
    file: PolicyFile,
    source: str,
    destination: str,
    service: str,
    *,
    source_port: str | None = None,
    dscp: str | None = None,
    in_interface: str | None = None,
    out_interface: str | None = None,
    at: str | None = None,
) -> Packet:
    """The words are those of an entry of `tests:`. Raises InvalidError."""
    sources, destinations = _hosts(file, source.strip()), _hosts(file, destination.strip())
    ports = _ports(file, service.strip())
    if ports.protocol is None or ports.last - ports.first not in (0, LAST_PORT):
        raise InvalidError(
            f"{quote(service)} is more than one port.", "A trace follows one packet: give one port."
        )
    families = sources.keys() & destinations.keys() & ports.families
    if not families:
        raise InvalidError("the packet mixes IPv4 and IPv6.", ONE_FAMILY)
    time = parse_time(at) if at else None
    return Packet(
        sources[min(families)],
        destinations[min(families)],
        ports.protocol,
        ports.first,
        _number("source port", source_port, _parse_port) if source_port else Packet.source_port,
        _number("DSCP", dscp, parse_dscp) if dscp else 0,
        time=time and (time if time.tzinfo else time.replace(tzinfo=UTC)),
        in_interface=fields.parse_interface(in_interface) if in_interface else None,
        out_interface=fields.parse_interface(out_interface) if out_interface else None,
    )


def _number(field: str, word: str, parse: Callable[[str], int]) -> int:
    try:
        return parse(word)
    except InvalidError as error:
        raise InvalidError(f"{field}: {error.cause}", error.mend) from None


def _hosts(file: PolicyFile, word: str) -> dict[int, int]:
    """By family. A name stands for the first host of its addresses."""
    sites = {name: end.networks or end.territory for name, end in file.ends.items()}
    names = {**file.networks, **sites}
    if addresses := names.get(word):
        return {span.family: _first_host(span) for span in reversed(addresses.spans)}
    if word and not fields.looks_like_address(word):
        mend = suggest(word, names, "Write an address, such as 10.1.0.5.")
        raise InvalidError(f"no network or gateway named {quote(word)} holds an address.", mend)
    address = parse_address(word)
    return {family_of(address): address}


def _first_host(span: Span) -> int:
    return span.first + 1 if span.last - span.first > 1 and span.prefix_length else span.first


def _ports(file: PolicyFile, word: str) -> Ports:
    if word in file.services:
        first, *others = file.services[word]
        return Ports() if others else first
    if "/" not in word and word.lower() not in PROTOCOLS:
        mend = suggest(word, [*file.services, *PROTOCOLS], "Write one such as tcp/443.")
        raise InvalidError(f"no service is named {quote(word)}.", mend)
    return Ports.parse(word)

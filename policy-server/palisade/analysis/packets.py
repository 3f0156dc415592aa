"""Reading the packet that someone wants traced."""

from datetime import UTC

from palisade.errors import InvalidError, quote, suggest
from palisade.policy import fields
from palisade.policy.addresses import family_of, parse_address
from palisade.policy.model import Packet, PolicyFile
from palisade.policy.ports import LAST_PORT, PROTOCOLS, Ports
from palisade.policy.sections.filters import parse_dscp
from palisade.policy.sections.policies import parse_interface
from palisade.policy.sections.schedules import parse_time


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
    ends = _address(file, source.strip()), _address(file, destination.strip())
    ports = _ports(file, service.strip())
    if ports.protocol is None or ports.last - ports.first not in (0, LAST_PORT):
        raise InvalidError(
            f"{quote(service)} is more than one port.", "A trace follows one packet: give one port."
        )
    if not {family_of(ends[0])} & {family_of(ends[1])} & ports.families:
        raise InvalidError("the packet mixes IPv4 and IPv6.", "Use one family.")
    time = parse_time(at) if at else None
    return Packet(
        *ends,
        ports.protocol,
        ports.first,
        fields.integer(source_port, 0, LAST_PORT) if source_port else Packet.source_port,
        parse_dscp(dscp) if dscp else 0,
        time=time and (time if time.tzinfo else time.replace(tzinfo=UTC)),
        in_interface=parse_interface(in_interface) if in_interface else None,
        out_interface=parse_interface(out_interface) if out_interface else None,
    )


def _address(file: PolicyFile, word: str) -> int:
    """A name stands for the first host of its addresses."""
    sites = {name: end.networks or end.territory for name, end in file.ends.items()}
    names = {**file.networks, **sites}
    if addresses := names.get(word):
        first, last = addresses.spans[0]
        return first + 1 if last - first > 1 and addresses.spans[0].prefix_length else first
    if word and not fields.looks_like_address(word):
        mend = suggest(word, names, "Write an address, such as 10.1.0.5.")
        raise InvalidError(f"no network or gateway named {quote(word)} holds an address.", mend)
    return parse_address(word)


def _ports(file: PolicyFile, word: str) -> Ports:
    if word in file.services:
        first, *others = file.services[word]
        return Ports() if others else first
    if "/" not in word and word.lower() not in PROTOCOLS:
        mend = suggest(word, [*file.services, *PROTOCOLS], "Write one such as tcp/443.")
        raise InvalidError(f"no service is named {quote(word)}.", mend)
    return Ports.parse(word)

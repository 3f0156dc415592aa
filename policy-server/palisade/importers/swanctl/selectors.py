"""Traffic selectors, such as `10.1.0.0/24[tcp/443]`, and the rules that match their traffic."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from palisade.errors import InvalidError, quote
from palisade.importers.notation import (
    format_ports,
    format_service,
    parse_network,
    parse_ports,
    parse_protocol,
)
from palisade.importers.writer import Value, one_or_list
from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.ports import EVERY_PORT, WITH_PORTS, Ports

MAX_SELECTORS = 256  # on one side of a child
MAX_SERVICES = 16  # among those

_SELECTOR = re.compile(r"([^\[\]]+)(?:\[([^/\]]*)(?:/([^\]]*))?\])?")
_ANY = ("", "%any", "0")

Side = dict[Ports, Addresses]


class Traffic(NamedTuple):
    local: Side
    remote: Side

    def rules(self) -> Iterator[tuple[str, dict[str, Value]]]:
        """The conditions of rules for flows that start at either end, each with its direction."""
        for way, sources, targets in ("to", *self), ("from", *self[::-1]):
            for (own, starts), (service, ends) in product(sources.items(), targets.items()):
                protocols = {own.protocol, service.protocol} - {None}
                families = starts.families & ends.families & own.families & service.families
                if len(protocols) > 1 or not families:
                    continue
                rule = {"from": listed(starts), "to": listed(ends)}
                if protocol := own.protocol or service.protocol:
                    rule["service"] = format_service(protocol, service.first, service.last)
                if own[1:] != EVERY_PORT[1:]:
                    rule["source_port"] = format_ports(own.first, own.last)
                yield way, rule


UNKNOWN = Traffic({EVERY_PORT: EVERYWHERE}, {EVERY_PORT: EVERYWHERE})


def addresses(side: Side) -> Addresses:
    return Addresses.of(span for each in side.values() for span in each.spans)


def listed(found: Addresses) -> Value:
    return one_or_list([str(each) for span in found.spans for each in span.prefixes()])


def parse(text: str, dynamic: Addresses) -> Side:
    """`dynamic` is what that word stands for on this side."""
    items = [item.strip().lower() for item in text.split(",") if item.strip()]
    spans: defaultdict[Ports, list[Span]] = defaultdict(list)
    for item in items[: MAX_SELECTORS + 1]:
        found = _SELECTOR.fullmatch(item)
        if not found:
            raise InvalidError(f"{quote(item)} is not a selector.", "Write 10.1.0.0/24[tcp/443].")
        network = found[1].strip()
        ports = _ports(found[2] or "", found[3] or "")
        spans[ports] += dynamic.spans if network == "dynamic" else [parse_network(network)]
    if not 0 < len(items) <= MAX_SELECTORS or len(spans) > MAX_SERVICES:
        raise InvalidError(
            f"a side takes 1 to {MAX_SELECTORS} selectors, with up to {MAX_SERVICES} services.",
            "Divide them among several children.",
        )
    return {ports: Addresses.of(each) for ports, each in spans.items()}


def _ports(protocol: str, port: str) -> Ports:
    number = None if protocol in _ANY else parse_protocol(protocol)
    if port in _ANY:
        return Ports(number)
    if number not in WITH_PORTS:
        raise InvalidError("only TCP, UDP and their like have ports in a policy.", "Leave it out.")
    return Ports(number, *parse_ports(port, "-"))

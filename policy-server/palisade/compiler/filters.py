"""Sources, destinations and services to filter rows."""

from collections.abc import Iterable
from itertools import product

from palisade.compiler.pool import Pool
from palisade.policy.addresses import EVERYWHERE, Span, pack
from palisade.policy.model import Hosts, Service
from palisade.policy.ports import EVERY_PORT, Ports
from palisade.rows import COMPOUND_FILTERS, Key

TRUE = Key("spdTrueFilter")

# Up to this many classifiers, a rule row for each takes fewer changes to edit than a compound.
_MAX_ALTERNATIVES = 4
_ANY_PROTOCOL = 255

_RANGES = "palisadeRangeFilterTable"
_WHOLE_FAMILY = {span.family: span for span in EVERYWHERE.spans}
_LOCAL = {
    "source": Key("palisadeLocalSourceFilter"),
    "destination": Key("palisadeLocalDestinationFilter"),
}
_EVERYTHING = ((EVERYWHERE, EVERYWHERE), (EVERY_PORT,))


def compile_filters(pool: Pool, source: Hosts, destination: Hosts, service: Service) -> list[Key]:
    """Filters of which some is true exactly for that traffic. Empty if there is no such."""
    families = sorted(source.families & destination.families & service.families)
    if not families:
        return []
    if terms := _few_terms(source, destination, service):
        return [_classifier(pool, *term) for term in terms]
    factors = (
        _hosts(pool, source, "source", families),
        _hosts(pool, destination, "destination", families),
        _service(pool, service, families),
    )
    return [_compound(pool, "and", [factor for factor in factors if factor != TRUE])]


def _few_terms(
    source: Hosts, destination: Hosts, service: Service
) -> list[tuple[Span, Span, Ports]] | None:
    """The traffic as a short list of classifiers, if it has that form."""
    sides = source.addresses, destination.addresses
    if source.local or destination.local or (sides, service.ports) == _EVERYTHING:
        return None
    if len(sides[0].spans) * len(sides[1].spans) * len(service.ports) > 2 * _MAX_ALTERNATIVES:
        return None
    terms = [
        (sources, destinations, ports)
        for sources, destinations in product(sides[0].prefixes(), sides[1].prefixes())
        if sources.family == destinations.family
        for ports in service.ports
        if sources.family in ports.families
    ]
    return terms if len(terms) <= _MAX_ALTERNATIVES else None


def _hosts(pool: Pool, hosts: Hosts, field: str, families: list[int]) -> Key:
    if hosts.addresses == EVERYWHERE:
        return TRUE
    spans = (span for span in hosts.addresses.spans if span.family in families)
    parts = [_span(pool, span, field) for span in spans]
    return _compound(pool, "or", [*parts, _LOCAL[field]] if hosts.local else parts)


def _span(pool: Pool, span: Span, field: str) -> Key:
    if span.prefix_length is not None:
        anywhere = _WHOLE_FAMILY[span.family]
        sides = (span, anywhere) if field == "source" else (anywhere, span)
        return _classifier(pool, *sides, EVERY_PORT)
    name = pool.share(
        _RANGES,
        {
            "palisadeRangeFiltField": field,
            "palisadeRangeFiltAddressType": f"ipv{span.family}",
            "palisadeRangeFiltFirst": pack(span.first),
            "palisadeRangeFiltLast": pack(span.last),
        },
    )
    return Key(_RANGES, (name,))


def _service(pool: Pool, service: Service, families: list[int]) -> Key:
    if service.ports == (EVERY_PORT,):
        return TRUE
    parts = (
        _classifier(pool, _WHOLE_FAMILY[family], _WHOLE_FAMILY[family], ports)
        for ports in service.ports
        for family in families
        if family in ports.families
    )
    return _compound(pool, "or", parts)


def _classifier(pool: Pool, source: Span, destination: Span, ports: Ports) -> Key:
    source_length, destination_length = source.prefix_length or 0, destination.prefix_length or 0
    return pool.share_classifier(
        {
            "diffServMultiFieldClfrAddrType": f"ipv{source.family}",
            "diffServMultiFieldClfrSrcAddr": pack(source.first) if source_length else b"",
            "diffServMultiFieldClfrSrcPrefixLength": source_length,
            "diffServMultiFieldClfrDstAddr": pack(destination.first) if destination_length else b"",
            "diffServMultiFieldClfrDstPrefixLength": destination_length,
            "diffServMultiFieldClfrProtocol": ports.protocol or _ANY_PROTOCOL,
            "diffServMultiFieldClfrDstL4PortMin": ports.first,
            "diffServMultiFieldClfrDstL4PortMax": ports.last,
        }
    )


def _compound(pool: Pool, logic: str, filters: Iterable[Key]) -> Key:
    parts = tuple(filters)
    if len(parts) < 2:
        return parts[0] if parts else TRUE
    name = pool.name((logic, parts))
    compound = pool.put(COMPOUND_FILTERS, (name,), {"spdCompFiltLogicType": logic})
    for priority, part in enumerate(parts):
        pool.put("spdSubfiltersTable", (name, priority), {"spdSubFiltSubfilter": part})
    return compound

"""Sources, destinations and services to filter rows."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from palisade.compiler.pool import Pool
from palisade.policy.addresses import EVERYWHERE, Span, pack
from palisade.policy.conditions import Traffic
from palisade.policy.model import Hosts, Service
from palisade.policy.ports import EVERY_PORT, Ports
from palisade.rows import COMPOUND_FILTERS, Key, Row

TRUE = Key("spdTrueFilter")

# Up to this many classifiers, a rule row for each takes fewer changes to edit than a compound.
_MAX_ALTERNATIVES = 4
_ANY_PROTOCOL = 255
_LONG_LIST = 32  # of spans, from which it pays to build its rows once for all gateways

_RANGES = "palisadeRangeFilterTable"
_WHOLE_FAMILY = {span.family: span for span in EVERYWHERE.spans}
_LOCAL = {
    "source": Key("palisadeLocalSourceFilter"),
    "destination": Key("palisadeLocalDestinationFilter"),
}
_EVERYTHING = ((EVERYWHERE, EVERYWHERE), (EVERY_PORT,))


class Term(NamedTuple):
    filter: Key
    negated: bool = False


def compile_filters(pool: Pool, traffic: Traffic, columns: Row | None = None) -> list[Key]:
    """Filters of which some is true exactly for that traffic. Empty if there is no such.

    `columns` are those of a classifier that must hold too.
    """
    source, destination, service = traffic.source, traffic.destination, traffic.service
    families = tuple(sorted(source.families & destination.families & service.families))
    if not families:
        return []
    if terms := _few_terms(source, destination, service):
        return [_classifier(pool, *term, columns) for term in terms]
    factors = (
        _hosts(pool, source, "source", families),
        _hosts(pool, destination, "destination", families),
        _service(pool, service, families),
        any_packet(pool, families, columns) if columns else TRUE,
    )
    return [compound(pool, "and", (Term(factor) for factor in factors if factor != TRUE))]


def any_packet(pool: Pool, families: Iterable[int], columns: Row) -> Key:
    """A filter that asks only what those columns of a classifier do."""
    wholes = (_WHOLE_FAMILY[family] for family in families)
    return _either(pool, (_classifier(pool, each, each, EVERY_PORT, columns) for each in wholes))


def compound(pool: Pool, logic: str, terms: Iterable[Term]) -> Key:
    parts = tuple(terms)
    if not parts:
        return TRUE
    if len(parts) == 1 and not parts[0].negated:
        return parts[0].filter
    name = pool.name((logic, tuple(part if part.negated else part.filter for part in parts)))
    key = pool.put(COMPOUND_FILTERS, (name,), {"spdCompFiltLogicType": logic})
    for priority, part in enumerate(parts):
        pool.rows[Key("spdSubfiltersTable", (name, priority))] = _subfilter(part)
    return key


@lru_cache(maxsize=4096)
def _subfilter(term: Term) -> Row:
    """Shared, since each of a thousand spokes may have a list of nearly the same thousand."""
    row: Row = {"spdSubFiltSubfilter": term.filter}
    return row | {"spdSubFiltSubfilterIsNegated": "true"} if term.negated else row


def _either(pool: Pool, filters: Iterable[Key]) -> Key:
    return compound(pool, "or", map(Term, filters))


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


def _hosts(pool: Pool, hosts: Hosts, field: str, families: tuple[int, ...]) -> Key:
    if hosts.addresses == EVERYWHERE:
        return TRUE
    if len(hosts.addresses.spans) >= _LONG_LIST:
        key, rows = _prebuilt(hosts, field, families, pool.generation)
        if pool.include(rows):
            return key
    return _build_hosts(pool, hosts, field, families, _span)


@lru_cache(maxsize=32)
def _prebuilt(
    hosts: Hosts, field: str, families: tuple[int, ...], generation: int
) -> tuple[Key, Pool]:
    """Each of a thousand spokes needs the same list of them all."""
    pool = Pool(generation)
    return _build_hosts(pool, hosts, field, families, _reused_span), pool


@lru_cache(maxsize=4096)
def _prebuilt_span(span: Span, field: str, generation: int) -> tuple[Key, Pool]:
    pool = Pool(generation)
    return _span(pool, span, field), pool


def _reused_span(pool: Pool, span: Span, field: str) -> Key:
    """Without a topology, each spoke needs a list of all the others."""
    key, rows = _prebuilt_span(span, field, pool.generation)
    return key if pool.include(rows) else _span(pool, span, field)


def _build_hosts(
    pool: Pool,
    hosts: Hosts,
    field: str,
    families: tuple[int, ...],
    put: Callable[[Pool, Span, str], Key],
) -> Key:
    spans = (span for span in hosts.addresses.spans if span.family in families)
    parts = [put(pool, span, field) for span in spans]
    return _either(pool, [*parts, _LOCAL[field]] if hosts.local else parts)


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


def _service(pool: Pool, service: Service, families: tuple[int, ...]) -> Key:
    if service.ports == (EVERY_PORT,):
        return TRUE
    parts = (
        _classifier(pool, _WHOLE_FAMILY[family], _WHOLE_FAMILY[family], ports)
        for ports in service.ports
        for family in families
        if family in ports.families
    )
    return _either(pool, parts)


def _classifier(
    pool: Pool, source: Span, destination: Span, ports: Ports, columns: Row | None = None
) -> Key:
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
        },
        columns,
    )

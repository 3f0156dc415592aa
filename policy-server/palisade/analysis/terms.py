"""What a rule matches, as a union of terms. A term is a box that names only what it limits."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from palisade.analysis import dimensions as dim
from palisade.analysis.dimensions import Dimension, Role, numbers_of, one
from palisade.analysis.space import Ranges, common, ranges, union, without
from palisade.policy import conditions as asks
from palisade.policy.addresses import EVERYWHERE
from palisade.policy.model import Hosts, Rule, Service
from palisade.policy.ports import WITH_PORTS, Ports

Term = Mapping[Dimension, Ranges]

MAX_TERMS = 128  # of one condition. A larger one becomes a flag, of which nothing else is known.

IPV4, IPV6 = ((first, last + 1) for first, last in EVERYWHERE.spans)
_PORTED = dim.services(map(Ports, WITH_PORTS))


class _TooManyError(Exception):
    pass


def of_rule(rule: Rule) -> list[Term]:
    """All that it can match on any gateway."""
    if rule.protect is None:
        return both(_sides(rule.source, rule.destination), beyond_sides(rule))
    source = Hosts(rule.protect.near.addresses, rule.source.local)
    destination = Hosts(rule.protect.far.addresses, rule.destination.local)
    return both(_sides(source, destination), beyond_sides(rule))


def beyond_sides(rule: Rule) -> list[Term]:
    term = _service(rule.service)
    if rule.in_interfaces:
        term[dim.IN_INTERFACE] = dim.interfaces(rule.in_interfaces)
    if rule.out_interfaces:
        term[dim.OUT_INTERFACE] = dim.interfaces(rule.out_interfaces)
    return both([term], _of_condition(rule.condition)) if rule.condition else [term]


def both(these: Sequence[Term], those: Sequence[Term]) -> list[Term]:
    return [term for a in these for b in those if (term := _meet(a, b)) is not None]


def _meet(a: Term, b: Term) -> Term | None:
    term = dict(a)
    for dimension, numbers in b.items():
        shared = common(term[dimension], numbers) if dimension in term else numbers
        if not shared:
            return None
        term[dimension] = shared
    return term


def _sides(source: Hosts, destination: Hosts) -> list[Term]:
    def side(hosts: Hosts, dimension: Dimension, role: Role) -> list[Term]:
        terms = [{dimension: numbers_of(hosts.addresses)}] if hosts.addresses else []
        return [*terms, {dim.ROLE: one(role)}] if hosts.local else [*terms]

    return both(
        side(source, dim.SOURCE, Role.SENDER), side(destination, dim.DESTINATION, Role.RECEIVER)
    )


def _service(service: Service) -> dict[Dimension, Ranges]:
    return {dim.SERVICE: dim.services(service.ports)}


@lru_cache(maxsize=1024)
def _of_condition(condition: asks.Condition) -> Sequence[Term]:
    try:
        return _bounded(_expand(condition))
    except _TooManyError:
        return [{dim.flag(condition, "a match of a filter too large to analyse"): one(1)}]


def _expand(condition: asks.Condition) -> list[Term]:
    match condition:
        case asks.AllOf(parts):
            return _all(map(_of_condition, parts))
        case asks.AnyOf(parts):
            return _any(term for part in parts for term in _of_condition(part))
        case asks.Not(part):
            return _all(_outside(term) for term in _of_condition(part))
        case asks.Traffic(source, destination, service):
            return both(_sides(source, destination), [_service(service)])
        case asks.SourcePorts(first, last):
            return [{dim.SERVICE: _PORTED, dim.SOURCE_PORT: (first, last + 1)}]
        case asks.Dscp(value):
            return [{dim.DSCP: one(value)}]
        case asks.FlowLabel(value):
            return [{dim.SOURCE: IPV6, dim.FLOW_LABEL: one(value)}]
        case asks.Octets():
            return _octets(condition)
        case asks.Ipso():
            return [_ipso(condition)]
        case asks.Flood(role):
            return [
                {dim.flag(condition, f"a flood's {role}"): one(1), dim.ROLE: one(Role.FORWARDER)}
            ]
        case asks.Schedule():
            return both([{}], [_schedule(condition)])
    return [{dim.flag(condition, "a match of its filter"): one(1)}]


def _bounded(terms: list[Term]) -> list[Term]:
    if len(terms) > MAX_TERMS:
        raise _TooManyError
    return terms


def _all(operands: Iterable[Sequence[Term]]) -> list[Term]:
    terms: list[Term] = [{}]
    for operand in operands:
        terms = _bounded(_any(both(terms, operand)))
    return terms


def _any(terms: Iterable[Term]) -> list[Term]:
    """The same packets, with neighbours that differ in one field made one."""
    joined: list[Term] = []
    for term in terms:
        last = joined[-1] if joined else None
        if last is not None and last.keys() == term.keys():
            differing = [each for each in term if term[each] != last[each]]
            if len(differing) <= 1:
                wider = {each: union([last[each], term[each]]) for each in differing}
                joined[-1] = {**last, **wider}
                continue
        joined.append(term)
    return joined


def _outside(term: Term) -> list[Term]:
    rests = ((dimension, without(dimension.whole, numbers)) for dimension, numbers in term.items())
    return [{dimension: rest} for dimension, rest in rests if rest]


def _octets(condition: asks.Octets) -> list[Term]:
    length, value = len(condition.value), int.from_bytes(condition.value)
    compare = asks.COMPARISONS[condition.comparison]
    numbers = ranges(
        (first, last)
        for first, last in ((0, value - 1), (value, value), (value + 1, 256**length - 1))
        if first <= last and compare(first.to_bytes(length), condition.value)
    )
    return [{dim.octets(condition.offset, length): numbers}] if numbers else []


def _ipso(condition: asks.Ipso) -> Term:
    level, authority = condition.classification, condition.authority
    levels = one(dim.IPSO_LEVELS.index(level)) if level else (1, len(dim.IPSO_LEVELS))
    term = {dim.SOURCE: IPV4, dim.IPSO: levels}
    if authority:
        term[dim.flag(("ipso", authority), f"authority {authority}")] = one(1)
    return term


def _schedule(schedule: asks.Schedule) -> Term:
    zone = schedule.zone
    start, end = schedule.start, schedule.end
    always = dim.period(zone).whole
    term = {
        dim.week(zone): ranges(
            (day * asks.DAY + first, day * asks.DAY + last)
            for days, first, last in schedule.windows
            for day in days
        ),
        dim.month(zone): ranges((each, each) for each in schedule.months),
        dim.date(zone): ranges(
            (length << 6 | day, length << 6 | day)
            for length in dim.MONTH_LENGTHS
            for day in range(1, length + 1)
            if not schedule.dates or not schedule.dates.isdisjoint((day, day - length - 1))
        ),
        dim.period(zone): (
            dim.seconds(start) if start else always[0],
            dim.seconds(end) + 1 if end else always[1],
        ),
    }
    return {each: numbers for each, numbers in term.items() if numbers != each.whole}

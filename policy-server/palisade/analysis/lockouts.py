"""Policies that cut off a gateway's own services, or the way by which another one is managed."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from palisade.analysis import dimensions as dim
from palisade.analysis.book import Book, items_of
from palisade.analysis.clauses import Fate
from palisade.analysis.dimensions import Role, numbers_of
from palisade.analysis.index import before, members
from palisade.analysis.lineup import Lineup
from palisade.analysis.results import Finding, FindingKind, RuleRef
from palisade.analysis.search import TooIntricateError, Wall, escape
from palisade.analysis.space import ranges, without
from palisade.analysis.terms import IPV4, IPV6, Term
from palisade.errors import InvalidError, quote, some_of
from palisade.policy.addresses import Addresses, family_of, format_address, parse_address
from palisade.policy.model import Gateway, PolicyFile, Rule
from palisade.policy.ports import PROTOCOLS, Ports

_SNMP_PORT = 161
_HOUSEKEEPING = (("SSH", "to", "tcp/22"), ("DNS", "from", "udp/53"), ("NTP", "from", "udp/123"))


def lockouts(
    file: PolicyFile, managed_at: Mapping[str, str], manager: str | None
) -> Iterator[Finding]:
    server = parse_address(manager) if manager else None
    ways = {
        name: way
        for name, gateway in file.gateways.items()
        if (way := _management(gateway, managed_at.get(name, "")))
    }
    asked = {Ports.parse(service) for _, _, service in _HOUSEKEEPING}
    snmp = [ports.first for _, ports in ways.values()] or [_SNMP_PORT]
    # As one range: each gateway may have a port of its own, and every rule meets each of these.
    probe = _Probe(file, asked | {Ports(PROTOCOLS["udp"], min(snmp), max(snmp))})
    yield from _housekeeping(file, probe)
    by_address = sorted((address, name) for name, (address, _) in ways.items())
    for gateway in file.covered.values():
        at_its_site = server is not None and server in gateway.territory
        names = ways if at_its_site else _within(gateway.networks, by_address)
        yield from _cut_off(file, probe, gateway, {name: ways[name] for name in names}, server)


def _within(networks: Addresses, by_address: Sequence[tuple[int, str]]) -> Iterator[str]:
    """By bisection: asking each gateway about each other one would be quadratic."""
    for first, last in networks.spans:
        start, end = (bisect_left(by_address, (edge, "")) for edge in (first, last + 1))
        yield from (name for _, name in by_address[start:end])


class _Probe:
    """Asks about a few services, so it leaves out the rules that are for others."""

    def __init__(self, file: PolicyFile, asked: set[Ports]) -> None:
        def relevant(rule: Rule) -> bool:
            return any(ports.overlaps(other) for ports in rule.service.ports for other in asked)

        policies = (
            replace(each, rules=tuple(filter(relevant, each.rules))) for each in file.policies
        )
        file = replace(file, policies=tuple(policies))
        self._book = Book(items_of(file), file)
        self._lineup = Lineup(self._book, file, file.covered)

    def blockers(self, gateway: str, term: Term) -> tuple[RuleRef, ...] | None:
        """The rules that drop these packets, besides the default. None if any of them passes."""
        book, rules = self._book, self._lineup.of(gateway).certain
        box = book.frame.box(term)
        passing = book.may(Fate.CLEAR, Fate.SIGNED, Fate.ENCRYPTED)
        try:
            for at, (part, effect) in Wall(book, rules & passing, gateway).overlaps(box):
                ahead = Wall(book, rules & before(at), gateway)
                if effect.fate is not Fate.DROPPED and escape(part, ahead):
                    return None
            drops = Wall(book, rules & book.may(Fate.DROPPED) & ~(1 << book.default), gateway)
            escape(box, drops)
        except TooIntricateError:
            return None
        return tuple(self._lineup.refs[at] for at in members(drops.used & ~book.phantoms))


def _housekeeping(file: PolicyFile, probe: _Probe) -> Iterator[Finding]:
    for name, side, service in _HOUSEKEEPING:
        cut = [
            gateway
            for gateway in file.covered.values()
            if probe.blockers(gateway.name, _own(gateway, side, service)) is not None
        ]
        if cut:
            cause = f"{name} {side} {some_of([quote(each.name) for each in cut])} would be cut."
            rule = f"name: {name.lower()}, {side}: self, service: {service}, action: accept"
            mend = f"To keep it, add {{{rule}}}."
            yield Finding(FindingKind.LOCKOUT, file.name, cut[0].line, cause, mend)


def _own(gateway: Gateway, side: str, service: str) -> Term:
    """A gateway's traffic with any host. The first of a family stands for its unknown addresses."""
    addresses = {IPV4[0], IPV6[0], IPV4[0] if gateway.address is None else gateway.address}
    end, role = (dim.DESTINATION, Role.RECEIVER) if side == "to" else (dim.SOURCE, Role.SENDER)
    return {
        end: ranges((each, each) for each in addresses),
        dim.ROLE: dim.one(role),
        dim.SERVICE: dim.services([Ports.parse(service)]),
    }


def _management(gateway: Gateway, endpoint: str) -> tuple[int, Ports] | None:
    """Where SNMP goes, as rules see it. For want of an address, it is the one in the file."""
    host, _, port = endpoint.rpartition(":")
    if not port.isdecimal() or (":" in host and not host.startswith("[")):
        host, port = endpoint, str(_SNMP_PORT)
    try:
        address: int | None = parse_address(host.strip("[]"))
    except InvalidError:
        address = gateway.address
    if address == gateway.public_address:  # a port is forwarded to it
        address, port = gateway.address, str(_SNMP_PORT)
    return None if address is None else (address, Ports(PROTOCOLS["udp"], int(port), int(port)))


def _cut_off(
    file: PolicyFile,
    probe: _Probe,
    gateway: Gateway,
    ways: Mapping[str, tuple[int, Ports]],
    server: int | None,
) -> Iterator[Finding]:
    """The others that `gateway` stands between the server and, and whose SNMP it drops."""
    inside = server is not None and server in gateway.networks
    own = server is not None and server == gateway.address
    outside = without(dim.SOURCE.whole, numbers_of(gateway.territory))
    cut: dict[str, tuple[RuleRef, ...]] = {}
    for name, (address, ports) in ways.items():
        if name == gateway.name or ((address in gateway.networks) == inside and not own):
            continue
        beside = not (inside or own) and not gateway.networks - file.gateways[name].networks
        if beside or (server is not None and family_of(server) != family_of(address)):
            continue
        term = {
            dim.SOURCE: outside if server is None else dim.one(server),
            dim.DESTINATION: dim.one(address),
            dim.SERVICE: dim.services([ports]),
            dim.ROLE: dim.one(Role.SENDER if own else Role.FORWARDER),
        }
        if all(term.values()) and (rules := probe.blockers(gateway.name, term)) is not None:
            cut[name] = rules
    if not cut:
        return
    causes = tuple(dict.fromkeys(rule for rules in cut.values() for rule in rules))
    by = f"by rule {some_of(list(map(str, causes)))}" if causes else "as no rule accepts it"
    address, ports = ways[next(iter(cut))]
    rule = f"name: snmp, to: {format_address(address)}, service: udp/{ports.first}, action: accept"
    yield Finding(
        FindingKind.LOCKOUT,
        file.name,
        causes[0].line if causes else gateway.line,
        f"gateway {quote(gateway.name)} would cut off {some_of(list(map(quote, cut)))}, managed "
        f"through it: it drops that SNMP, {by}.",
        f"Give it an earlier rule such as {{{rule}}}.",
        causes=causes,
    )

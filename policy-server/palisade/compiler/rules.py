"""The rules that a gateway runs, to rule rows for its two directions."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from palisade.compiler.filters import TRUE, compile_filters
from palisade.compiler.groups import Entry
from palisade.compiler.pool import Pool
from palisade.compiler.tunnels import Tunnels
from palisade.graph import Graph
from palisade.manifest import DeployedRule
from palisade.policy.addresses import Addresses
from palisade.policy.model import Action, Hosts, PolicyFile, Protect, Rule
from palisade.rows import RULES, Key, Row

_ACCEPT = {False: Key("spdAcceptAction"), True: Key("spdAcceptActionLog")}
_DROP = {False: Key("spdDropAction"), True: Key("spdDropActionLog")}
_SELF = Hosts(Addresses(), local=True)


class _Clause(NamedTuple):
    """A part of a rule's traffic that this gateway treats alike."""

    role: str  # tells it from the rule's other clauses
    source: Hosts
    destination: Hosts
    ingress: Key
    egress: Key


class RuleRows:
    """Rule rows are named for their rule, not their content, so an edit leaves groups alone.

    Each has two names. Unless `in_place`, a row in use that changes moves to its other name.
    """

    def __init__(self, pool: Pool, held: Graph, *, in_place: bool) -> None:
        self._pool = pool
        self._held = held
        self._in_place = in_place

    def put(self, identity: Hashable, description: str, filter_: Key, action: Key) -> str:
        row: Row = {
            "spdRuleDefDescription": description,
            "spdRuleDefFilter": filter_,
            "spdRuleDefAction": action,
        }
        name = self._name(identity, row)
        self._pool.put(RULES, (name,), row)
        return name

    def _name(self, identity: Hashable, row: Row) -> str:
        spare = None
        for version in 0, 1:
            name = self._pool.name((version, identity))
            key = Key(RULES, (name,))
            if key not in self._held.live:
                spare = spare or name
            elif self._in_place or self._held.rows[key] == row:
                return name
        return spare or name


def compile_rules(
    pool: Pool, rows: RuleRows, tunnels: Tunnels, file: PolicyFile, gateway: str
) -> tuple[list[Entry], list[DeployedRule]]:
    """Both directions get the same filters in the same order, so one walk can answer both."""
    entries = []
    deployed = []
    for policy, rule in file.rules_of(gateway):
        counted = []
        for role, source, destination, ingress, egress in _clauses(rule, gateway, tunnels):
            filters = compile_filters(pool, source, destination, rule.service)
            for number, filter_ in enumerate(filters):
                identity = policy.name, rule.name, role, number
                first = second = rows.put(identity, rule.name, filter_, ingress)
                if egress != ingress:
                    second = rows.put((*identity, "egress"), rule.name, filter_, egress)
                entries.append(Entry(first, second))
                # A tunnel's packets all meet the protecting half; only some meet the other.
                counted.append(second if ingress in _ACCEPT.values() else first)
        deployed.append(_describe(policy.name, rule, tuple(counted)))
    if not entries:  # an empty group cannot be bound
        name = rows.put((), "no rules", TRUE, _DROP[False])
        entries.append(Entry(name, name))
    return entries, deployed


def _clauses(rule: Rule, gateway: str, tunnels: Tunnels) -> Iterator[_Clause]:
    if rule.protect:
        yield from _tunnel_clauses(rule, rule.protect, gateway, tunnels)
        yield from _guards(rule, rule.protect, gateway)
    else:
        action = (_ACCEPT if rule.action is Action.ACCEPT else _DROP)[rule.log]
        yield _Clause("", rule.source, rule.destination, action, action)


def _tunnel_clauses(
    rule: Rule, protect: Protect, gateway: str, tunnels: Tunnels
) -> Iterator[_Clause]:
    accept = _ACCEPT[rule.log]
    near, far = protect.near, protect.far
    for sending, own, other in (True, near, far), (False, far, near):
        here = own.parts.get(gateway)
        if here is None:
            continue
        for peer, there in other.parts.items():
            if peer != gateway and here.families & there.families & rule.service.families:
                tunnel = tunnels.use(peer, protect.protection, here, there)
                if sending:
                    yield _Clause(f"to {peer}", Hosts(here), Hosts(there), accept, tunnel)
                else:
                    yield _Clause(f"from {peer}", Hosts(there), Hosts(here), tunnel, accept)


def _guards(rule: Rule, protect: Protect, gateway: str) -> Iterator[_Clause]:
    """Drop what the rule matches but no tunnel of this gateway carries, before a later accept."""
    drop = _DROP[rule.log]
    sources, destinations = (
        Hosts(end.addresses - end.parts.get(gateway, Addresses()))
        for end in (protect.near, protect.far)
    )
    yield _Clause("transit", sources, destinations, drop, drop)
    # Peers know this gateway by one address. It may have others.
    if rule.source.local:
        yield _Clause("own source", _SELF, destinations, drop, drop)
    if rule.destination.local:
        yield _Clause("own destination", sources, _SELF, drop, drop)


def _describe(policy: str, rule: Rule, rows: tuple[str, ...]) -> DeployedRule:
    return DeployedRule(
        policy,
        rule.name,
        rule.source.text,
        rule.destination.text,
        rule.service.text,
        rule.action.value,
        rule.protect.protection.name if rule.protect else None,
        rule.log,
        rows,
    )

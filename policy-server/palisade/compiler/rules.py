"""The rules that a gateway runs, to rule rows for its two directions."""

from collections.abc import Iterator
from typing import NamedTuple

from palisade.compiler.filters import TRUE, compile_filters
from palisade.compiler.groups import Entry
from palisade.compiler.pool import Pool
from palisade.compiler.tunnels import Tunnels
from palisade.manifest import DeployedRule
from palisade.policy.addresses import Addresses
from palisade.policy.model import Action, Hosts, PolicyFile, Protect, Rule
from palisade.rows import RULES, Key, Row

_ACCEPT = {False: Key("spdAcceptAction"), True: Key("spdAcceptActionLog")}
_DROP = {False: Key("spdDropAction"), True: Key("spdDropActionLog")}
_SELF = Hosts(Addresses(), local=True)


class _Clause(NamedTuple):
    """A part of a rule's traffic that this gateway treats alike."""

    source: Hosts
    destination: Hosts
    ingress: Key
    egress: Key


def compile_rules(
    pool: Pool, tunnels: Tunnels, file: PolicyFile, gateway: str
) -> tuple[list[Entry], list[DeployedRule]]:
    """Both directions get the same filters in the same order, so one walk can answer both."""
    entries = []
    deployed = []
    for policy, rule in file.rules_of(gateway):
        counted = []
        for source, destination, ingress, egress in _clauses(rule, gateway, tunnels):
            for filter_ in compile_filters(pool, source, destination, rule.service):
                first = second = _rule_row(pool, policy.name, rule.name, filter_, ingress)
                if egress != ingress:
                    second = _rule_row(pool, policy.name, rule.name, filter_, egress)
                entries.append(Entry(first, second))
                # A tunnel's packets all meet the protecting half; only some meet the other.
                counted.append(second if ingress in _ACCEPT.values() else first)
        deployed.append(_describe(policy.name, rule, tuple(counted)))
    if not entries:  # an empty group cannot be bound
        name = _rule_row(pool, "", "", TRUE, _DROP[False])
        entries.append(Entry(name, name))
    return entries, deployed


def _clauses(rule: Rule, gateway: str, tunnels: Tunnels) -> Iterator[_Clause]:
    if rule.protect:
        yield from _tunnel_clauses(rule, rule.protect, gateway, tunnels)
        yield from _guards(rule, rule.protect, gateway)
    else:
        action = (_ACCEPT if rule.action is Action.ACCEPT else _DROP)[rule.log]
        yield _Clause(rule.source, rule.destination, action, action)


def _tunnel_clauses(
    rule: Rule, protect: Protect, gateway: str, tunnels: Tunnels
) -> Iterator[_Clause]:
    accept = _ACCEPT[rule.log]
    for sending, own, other in (
        (True, protect.near, protect.far),
        (False, protect.far, protect.near),
    ):
        here = own.parts.get(gateway)
        if here is None:
            continue
        for peer, there in other.parts.items():
            if peer != gateway and here.families & there.families & rule.service.families:
                tunnel = tunnels.use(peer, protect.protection, here, there)
                if sending:
                    yield _Clause(Hosts(here), Hosts(there), accept, tunnel)
                else:
                    yield _Clause(Hosts(there), Hosts(here), tunnel, accept)


def _guards(rule: Rule, protect: Protect, gateway: str) -> Iterator[_Clause]:
    """Drop what the rule matches but no tunnel of this gateway carries, before a later accept."""
    drop = _DROP[rule.log]
    sources, destinations = (
        Hosts(end.addresses - end.parts.get(gateway, Addresses()))
        for end in (protect.near, protect.far)
    )
    yield _Clause(sources, destinations, drop, drop)
    # Peers know this gateway by one address. It may have others.
    if rule.source.local:
        yield _Clause(_SELF, destinations, drop, drop)
    if rule.destination.local:
        yield _Clause(sources, _SELF, drop, drop)


def _rule_row(pool: Pool, policy: str, name: str, filter_: Key, action: Key) -> str:
    row: Row = {
        "spdRuleDefDescription": name,
        "spdRuleDefFilter": filter_,
        "spdRuleDefAction": action,
    }
    return pool.share(RULES, row, owner=policy)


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

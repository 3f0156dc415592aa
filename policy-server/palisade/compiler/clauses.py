"""One gateway's share of a rule."""

from collections.abc import Iterator
from typing import NamedTuple

from palisade.compiler.actions import ACCEPT, DROP, first_that_is_up, logged
from palisade.compiler.pool import Pool
from palisade.compiler.tunnels import action_of
from palisade.policy import routes
from palisade.policy.addresses import Addresses
from palisade.policy.conditions import Condition, Not, Traffic, any_of
from palisade.policy.model import Action, End, Hosts, PolicyFile, Protect, Rule
from palisade.policy.traffic import ANY_HOST
from palisade.rows import Key

SELF = Hosts(Addresses(), local=True)


class Clause(NamedTuple):
    """A part of a rule's traffic that this gateway treats alike."""

    role: str  # tells it from the rule's other clauses
    traffic: Traffic
    conditions: tuple[Condition, ...]
    ingress: Key | None  # None leaves that direction to other clauses
    egress: Key | None


def clauses_of(pool: Pool, file: PolicyFile, gateway: str, rule: Rule) -> list[Clause]:
    if rule.protect:
        return list(_Share(pool, file, gateway, rule, rule.protect).clauses())
    action = (ACCEPT if rule.action is Action.ACCEPT else DROP)[rule.log]
    return [_clause(rule, "", rule.source, rule.destination, (action, action))]


def _clause(
    rule: Rule,
    role: str,
    source: Hosts,
    destination: Hosts,
    actions: tuple[Key | None, Key | None],
    but: Condition | None = None,
) -> Clause:
    conditions = tuple(filter(None, (rule.condition, but and Not(but))))
    return Clause(role, Traffic(source, destination, rule.service), conditions, *actions)


class _Share:
    """The near end accepts in and protects out, the far end the reverse; a hub protects both."""

    def __init__(
        self, pool: Pool, file: PolicyFile, gateway: str, rule: Rule, protect: Protect
    ) -> None:
        self._pool = pool
        self._file = file
        self._gateway = gateway
        self._rule = rule
        self._protect = protect
        self._roles = routes.roles(file, gateway)

    def clauses(self) -> Iterator[Clause]:
        for role in self._roles:
            for leg in routes.legs(self._rule, role):
                if peers := routes.carriers(self._file, self._gateway, leg.peer):
                    yield self._carry(role, leg, peers)
        yield from self._guards()

    def _carry(self, role: str, leg: routes.Leg, peers: list[str]) -> Clause:
        rule, protect = self._rule, self._protect
        tunnels = [action_of(self._pool, peer, protect.protection) for peer in peers]
        tunnel = first_that_is_up(self._pool, tunnels)
        name = f"{'to' if leg.outbound else 'from'} {leg.peer}"
        name += "" if role == self._gateway else f" for {role}"
        here, there = Hosts(leg.local), Hosts(leg.remote)
        clear, but = ACCEPT[rule.log], None
        if leg.relayed and role == protect.hub:
            return self._relay(f"relay {name}", leg, tunnel)
        if leg.relayed and (own := self._own(protect.far if leg.outbound else protect.near)):
            but = Traffic(destination=Hosts(own)) if leg.outbound else Traffic(source=Hosts(own))
        if leg.outbound:
            return _clause(rule, name, here, there, (clear, tunnel), but)
        return _clause(rule, name, there, here, (tunnel, clear), but)

    def _relay(self, name: str, leg: routes.Leg, tunnel: Key) -> Clause:
        """Arrival and departure have a clause each, or a hub would need one for each pair.

        The other spokes are given by what they are not. The agent then keeps one tree of them,
        where it would copy a plain list into each spoke's rule.
        """
        rule, spoke, spokes = self._rule, Hosts(leg.remote), Hosts(leg.local)
        if leg.outbound:
            but = any_of(Not(Traffic(source=spokes)), Traffic(source=spoke))
            return _clause(rule, name, ANY_HOST, spoke, (None, tunnel), but)
        but = any_of(Not(Traffic(destination=spokes)), Traffic(destination=spoke))
        tunnel = logged(self._pool, tunnel) if rule.log else tunnel
        return _clause(rule, name, spoke, ANY_HOST, (tunnel, None), but)

    def _guards(self) -> Iterator[Clause]:
        """Drop what the rule matches but no tunnel here carries, before a later accept."""
        rule, near, far = self._rule, self._protect.near, self._protect.far
        drop = DROP[rule.log], DROP[rule.log]
        if self._protect.hub is None:
            yield _clause(rule, "transit", self._others(near), self._others(far), drop)
        else:
            within = Traffic(Hosts(self._own(near)), Hosts(self._own(far)))
            but = within if within.source.addresses and within.destination.addresses else None
            yield _clause(rule, "transit", Hosts(near.addresses), Hosts(far.addresses), drop, but)
        # Peers know this gateway by one address. It may have others.
        if rule.source.local:
            yield _clause(rule, "own source", SELF, self._others(far), drop)
        if rule.destination.local:
            yield _clause(rule, "own destination", self._others(near), SELF, drop)

    def _own(self, end: End) -> Addresses:
        parts = (end.parts[role] for role in self._roles if role in end.parts)
        return Addresses.of(span for part in parts for span in part.spans)

    def _others(self, end: End) -> Hosts:
        return Hosts(end.addresses - self._own(end))

"""What a rule does on one gateway: boxes of packets, each with its effect."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from palisade.analysis import dimensions as dim
from palisade.analysis import terms
from palisade.analysis.dimensions import Role, numbers_of
from palisade.analysis.frame import DESTINATION, SOURCE, Frame
from palisade.analysis.space import Box, Point, Ranges, common, minus, narrow, ranges, without
from palisade.errors import quote
from palisade.policy import routes
from palisade.policy.addresses import EVERYWHERE, Addresses
from palisade.policy.model import Action, End, PolicyFile, Protection, Rule
from palisade.policy.proposals import NULL

Peers = Mapping[str, Addresses]
"""The other end of the tunnel, by the packet's address on that side. With none, it is in clear."""


class Fate(Enum):
    DROPPED = auto()
    CLEAR = auto()
    SIGNED = auto()  # protected, but readable: AH, or ESP with no cipher
    ENCRYPTED = auto()

    @classmethod
    def of(cls, rule: Rule) -> "Fate":
        if rule.protect is None:
            return cls.CLEAR if rule.action is Action.ACCEPT else cls.DROPPED
        return cls.ENCRYPTED if encrypts(rule.protect.protection) else cls.SIGNED


class Effect(NamedTuple):
    fate: Fate
    log: bool = False
    protection: Protection | None = None
    arrives: Peers | None = None
    leaves: Peers | None = None

    @property
    def action(self) -> Action:
        if self.protection:
            return Action.PROTECT
        return Action.DROP if self.fate is Fate.DROPPED else Action.ACCEPT

    def tunnel_of(self, point: Point) -> str:
        if self.protection is None:
            return ""
        sides = ("from", self.arrives, point[SOURCE]), ("to", self.leaves, point[DESTINATION])
        words = [
            f"{side} {quote(name)}"
            for side, peers, address in sides
            for name, part in (peers or {}).items()
            if address in part
        ]
        return f"{' '.join(words)} with {quote(self.protection.name)} ({cipher(self.protection)})"


class Clause(NamedTuple):
    """The clauses of a rule overlap only where they have the same effect."""

    box: Box
    effect: Effect


def encrypts(protection: Protection) -> bool:
    return bool(protection.esp) and all(each.cipher != NULL for each in protection.esp)


def cipher(protection: Protection) -> str:
    """The algorithms that it prefers."""
    offers = ("ESP", protection.esp), ("AH", protection.ah)
    return ", ".join(f"{kind} {proposals[0]}" for kind, proposals in offers if proposals)


def strength(protection: Protection | None) -> Hashable:
    """The settings that bear on how safe its traffic is."""
    it = protection
    return it and (it.auth, it.ike_version, it.ike, it.esp, it.ah, it.transport)


def unlike(box: Box, one: Effect, other: Effect) -> Iterator[Box]:
    """The parts of `box` to which two effects give different verdicts."""
    if one.fate is not other.fate or strength(one.protection) != strength(other.protection):
        yield box
        return
    for at, these, those in (
        (SOURCE, one.arrives, other.arrives),
        (DESTINATION, one.leaves, other.leaves),
    ):
        if these is not those:
            agreed = _agreed(these or {}, those or {})
            if part := narrow(box, at, without(box[at], agreed)):
                yield part


def _agreed(these: Peers, those: Peers) -> Ranges:
    shared = (
        part if part == those[name] else part & those[name]
        for name, part in these.items()
        if name in those
    )
    return ranges(span for part in shared for span in part.spans)


def of_protect(file: PolicyFile, rule: Rule, gateway: str, frame: Frame) -> list[Clause]:
    """What no tunnel of the gateway carries is dropped, unless it stays within its site."""
    protect = rule.protect
    assert protect
    rest, drop = terms.beyond_sides(rule), Effect(Fate.DROPPED, rule.log)
    near, far = numbers_of(protect.near.addresses), numbers_of(protect.far.addresses)

    def boxes(term: terms.Term) -> list[Box]:
        return list(frame.boxes(terms.both(rest, [term]))) if all(term.values()) else []

    def between(sources: Ranges, destinations: Ranges) -> list[Box]:
        return boxes({dim.SOURCE: sources, dim.DESTINATION: destinations})

    def carried(found: list[Box], arrives: Peers | None, leaves: Peers | None) -> list[Clause]:
        effect = Effect(Fate.of(rule), rule.log, protect.protection, arrives, leaves)
        return [Clause(box, effect) for box in found]

    clauses: list[Clause] = []
    dropped: list[Box] = []
    roles, hub = routes.roles(file, gateway), protect.hub
    relays = protect.topology is not None and protect.topology.spoke_to_spoke
    for role in roles:
        sources, destinations = _part(protect.near, role), _part(protect.far, role)
        near, far = without(near, sources), without(far, destinations)
        by_hub = {hub: EVERYWHERE} if hub and hub != role else None
        senders, receivers = near, far
        if hub and by_hub and not relays:
            senders = common(near, _part(protect.near, hub))
            receivers = common(far, _part(protect.far, hub))
            dropped += between(sources, without(far, receivers))
            dropped += between(without(near, senders), destinations)
        clauses += carried(between(sources, receivers), None, by_hub or protect.far.parts)
        clauses += carried(between(senders, destinations), by_hub or protect.near.parts, None)
    if relays and hub in roles:
        spokes = sorted({*protect.near.parts, *protect.far.parts}.difference(roles))
        for these, those in _separations(spokes):
            apart = between(_part(protect.near, *these), _part(protect.far, *those))
            clauses += carried(apart, protect.near.parts, protect.far.parts)
        for spoke in spokes:
            dropped += between(_part(protect.near, spoke), _part(protect.far, spoke))
    else:
        dropped += between(near, far)
    # Peers know a gateway by one address. The same traffic with its others is dropped.
    own = boxes({dim.ROLE: dim.one(Role.SENDER), dim.DESTINATION: far}) * rule.source.local
    own += boxes({dim.SOURCE: near, dim.ROLE: dim.one(Role.RECEIVER)}) * rule.destination.local
    for clause in clauses:
        own = [piece for box in own for piece in minus(box, clause.box)]
    return clauses + [Clause(box, drop) for box in dropped + own]


def _separations(names: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """A few ways to halve the names, such that any two fall on either side of one of them."""
    for bit in range(max(len(names) - 1, 0).bit_length()):
        low = [name for number, name in enumerate(names) if not number >> bit & 1]
        high = [name for number, name in enumerate(names) if number >> bit & 1]
        yield low, high
        yield high, low


def _part(end: End, *names: str) -> Ranges:
    return ranges(span for name in names if name in end.parts for span in end.parts[name].spans)

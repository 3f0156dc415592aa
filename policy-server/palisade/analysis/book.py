"""Rules in their order, as boxes, with an index. Sets of them are integers, as in `index`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from palisade.analysis import dimensions as dim
from palisade.analysis import terms
from palisade.analysis.clauses import Clause, Effect, Fate, strength
from palisade.analysis.dimensions import Role
from palisade.analysis.frame import Frame
from palisade.analysis.index import Index, before, set_of
from palisade.analysis.shares import Shares
from palisade.analysis.space import Box, Ranges, ranges, without
from palisade.analysis.terms import IPV4, IPV6, Term
from palisade.policy.model import PolicyFile, Rule
from palisade.policy.ports import Ports

_DROP = Effect(Fate.DROPPED)
_NO_SUCH_PACKET: list[Term] = [
    {dim.SOURCE: IPV4, dim.DESTINATION: IPV6},
    {dim.SOURCE: IPV6, dim.DESTINATION: IPV4},
    {dim.SOURCE: IPV6, dim.SERVICE: dim.services([Ports.parse("icmp")])},
    {dim.SOURCE: IPV4, dim.SERVICE: dim.services([Ports.parse("icmpv6")])},
]


class Item(NamedTuple):
    file: PolicyFile
    rule: Rule
    terms: Sequence[Term]

    @property
    def meaning(self) -> Hashable:
        """Equal for two rules only if they give the same verdicts on any gateway."""
        rule, protect = self.rule, self.rule.protect
        way = protect and (
            strength(protect.protection),
            protect.hub,
            protect.relays,
            tuple(protect.near.parts.items()),
            tuple(protect.far.parts.items()),
            tuple(self.file.primaries.items()),
        )
        return rule.action, way, *(frozenset(term.items()) for term in self.terms)

    def entry(self, frame: Frame) -> "Entry":
        rule, extent = self.rule, frame.boxes(self.terms)
        if rule.protect:
            return Entry(extent, None, Shares(self.file, rule, rule.protect, frame))
        return Entry(extent, Effect(Fate.of(rule), rule.log))


def items_of(file: PolicyFile) -> list[Item]:
    return [Item(file, rule, terms.of_rule(rule)) for each in file.policies for rule in each.rules]


class Entry(NamedTuple):
    extent: tuple[Box, ...]  # all that it can match, on any gateway
    effect: Effect | None  # None if it depends on the gateway
    shares: Shares | None = None  # of a protect rule


class Book:
    """The rules lie between entries of its own.

    Before them come *phantoms*, which match the points of the space that are no packets, so that no
    search ends on one. After them come the default of drop, and the accept of an unmanaged gateway.
    """

    def __init__(self, items: Sequence[Item], file: PolicyFile) -> None:
        """`file` gives the gateways' addresses."""
        self.file = file
        self.frame = frame = Frame(term for item in items for term in item.terms)
        addresses = (each.address for each in file.gateways.values() if each.address is not None)
        self._addresses = ranges((address, address) for address in addresses)
        self.entries = [Entry((frame.box(term),), _DROP) for term in _NO_SUCH_PACKET]
        self._misplaced = len(self.entries)
        for side in dim.SOURCE, dim.DESTINATION:
            self.entries.append(
                Entry(frame.boxes([{side: self._addresses}] if self._addresses else []), None)
            )
        self.phantoms = before(len(self.entries))
        self.rules = range(len(self.entries), len(self.entries) + len(items))
        self.entries += (item.entry(frame) for item in items)
        self.default, self.unmanaged = self.rules.stop, self.rules.stop + 1
        self.entries += [
            Entry((frame.everything,), Effect(fate)) for fate in (Fate.DROPPED, Fate.CLEAR)
        ]
        self.index = Index([entry.extent for entry in self.entries])

        by_effect, by_fate = defaultdict(list), defaultdict(list)
        for position, entry in enumerate(self.entries):
            by_effect[entry.effect].append(position)
            for fate in _fates(entry):
                by_fate[fate].append(position)
        self._by_effect = {effect: set_of(found) for effect, found in by_effect.items()}
        self._by_fate = {fate: set_of(by_fate[fate]) for fate in Fate}
        self.varying = self._by_effect.pop(None)
        self._clauses: dict[tuple[int, str | None], Sequence[Clause]] = {}

    def always(self, effect: Effect | None) -> int:
        """The entries that have this effect on all that they match."""
        return 0 if effect is None or effect.protection else self._by_effect.get(effect, 0)

    def may(self, *fates: Fate) -> int:
        return reduce(or_, (self._by_fate[fate] for fate in fates))

    def clauses(self, position: int, gateway: str | None) -> Sequence[Clause]:
        """With no gateway, a varying entry gives its extent, and its effects mean nothing."""
        key = position, self._viewpoint(position, gateway)
        if key not in self._clauses:
            self._clauses[key] = self._make_clauses(*key)
        return self._clauses[key]

    def alike(self, gateways: frozenset[str], *positions: int) -> list[frozenset[str]]:
        """`gateways`, in groups on which these entries have the same clauses."""
        if all(self.entries[position].effect for position in positions):
            return [gateways] if gateways else []
        groups = defaultdict(list)
        for gateway in sorted(gateways):
            groups[tuple(self._viewpoint(at, gateway) for at in positions)].append(gateway)
        return list(map(frozenset, groups.values()))

    def _viewpoint(self, position: int, gateway: str | None) -> str | None:
        """The gateway, or "" for any that is no end of the rule, or None if it does not matter."""
        _, effect, shares = self.entries[position]
        if effect or gateway is None:
            return None
        return "" if shares and gateway not in shares.carriers else gateway

    def _make_clauses(self, position: int, gateway: str | None) -> Sequence[Clause]:
        extent, effect, shares = self.entries[position]
        if gateway is None:
            return [Clause(box, effect or _DROP) for box in extent]
        if shares:
            return shares.of(gateway)
        boxes = self.frame.boxes(self._misplacements(position, gateway))
        return [Clause(box, _DROP) for box in boxes]

    def _misplacements(self, position: int, gateway: str) -> Iterator[Term]:
        """A gateway's `address` is its own, and another's is not. Any other address may be."""
        first = position == self._misplaced
        side, role = (dim.SOURCE, Role.SENDER) if first else (dim.DESTINATION, Role.RECEIVER)
        address = self.file.gateways[gateway].address
        own: Ranges = () if address is None else dim.one(address)
        if own:
            yield {side: own, dim.ROLE: without(dim.ROLE.whole, dim.one(role))}
        if others := without(self._addresses, own):
            yield {side: others, dim.ROLE: dim.one(role)}


def _fates(entry: Entry) -> tuple[Fate, ...]:
    if entry.effect:
        return (entry.effect.fate,)
    return (entry.shares.fate, Fate.DROPPED) if entry.shares else ()

"""A protect rule, as each gateway enforces its share of it."""

from collections.abc import Iterator, Sequence

from palisade.analysis import dimensions as dim
from palisade.analysis import terms
from palisade.analysis.clauses import Clause, Effect, Fate, Peers
from palisade.analysis.dimensions import Role, numbers_of
from palisade.analysis.frame import Frame
from palisade.analysis.space import Box, Ranges, common, minus, ranges, without
from palisade.policy import routes
from palisade.policy.addresses import EVERYWHERE
from palisade.policy.model import End, PolicyFile, Protect, Rule


class Shares:
    """A spoke or a member of a mesh has a few clauses, however many peers it has."""

    def __init__(self, file: PolicyFile, rule: Rule, protect: Protect, frame: Frame) -> None:
        self._file = file
        self._rule = rule
        self._protect = protect
        self._frame = frame
        self.fate = Fate.of(rule)
        self._rest = terms.beyond_sides(rule)
        self._sides = numbers_of(protect.near.addresses), numbers_of(protect.far.addresses)
        self._senders, self._receivers = Peers(protect.near.parts), Peers(protect.far.parts)
        self._hub = Peers({protect.hub: EVERYWHERE} if protect.hub else {})
        sites = {*protect.near.parts, *protect.far.parts, *filter(None, [protect.hub])}
        self.carriers = sites | {backup for name in sites if (backup := file.ends[name].backup)}

    def of(self, gateway: str) -> list[Clause]:
        """What no tunnel of the gateway carries is dropped, unless it stays within its site."""
        protect, roles = self._protect, routes.roles(self._file, gateway)
        near, far = self._sides  # of other sites, once the loop has taken out its own
        clauses: list[Clause] = []
        for role in roles:
            sources, destinations = _part(protect.near, role), _part(protect.far, role)
            near, far = without(near, sources), without(far, destinations)
            clauses += self._as_an_end(role, sources, destinations, near, far)
        if protect.relays and protect.hub in roles:
            spokes = sorted({*protect.near.parts, *protect.far.parts}.difference(roles))
            clauses += self._as_the_hub(spokes)
        else:
            clauses += self._dropped(self._between(near, far))
        # Peers know a gateway by one address. The same traffic with its others is dropped.
        own: list[Box] = []
        if self._rule.source.local:
            own += self._boxes({dim.ROLE: dim.one(Role.SENDER), dim.DESTINATION: far})
        if self._rule.destination.local:
            own += self._boxes({dim.SOURCE: near, dim.ROLE: dim.one(Role.RECEIVER)})
        for clause in clauses:
            if clause.effect.protection:
                own = [piece for box in own for piece in minus(box, clause.box)]
        return clauses + self._dropped(own)

    def _as_an_end(
        self, role: str, sources: Ranges, destinations: Ranges, near: Ranges, far: Ranges
    ) -> Iterator[Clause]:
        hub, senders, receivers = self._protect.hub, self._senders, self._receivers
        if hub and hub != role:
            senders = receivers = self._hub
            if not self._protect.relays:
                from_hub, to_hub = _part(self._protect.near, hub), _part(self._protect.far, hub)
                yield from self._dropped(self._between(sources, without(far, to_hub)))
                yield from self._dropped(self._between(without(near, from_hub), destinations))
                near, far = common(near, from_hub), common(far, to_hub)
        yield from self._carried(self._between(sources, far), None, receivers)
        yield from self._carried(self._between(near, destinations), senders, None)

    def _as_the_hub(self, spokes: Sequence[str]) -> Iterator[Clause]:
        near, far = self._protect.near, self._protect.far
        for these, those in _separations(spokes):
            apart = self._between(_part(near, *these), _part(far, *those))
            yield from self._carried(apart, self._senders, self._receivers)
        for spoke in spokes:
            yield from self._dropped(self._between(_part(near, spoke), _part(far, spoke)))

    def _between(self, sources: Ranges, destinations: Ranges) -> Sequence[Box]:
        return self._boxes({dim.SOURCE: sources, dim.DESTINATION: destinations})

    def _boxes(self, term: terms.Term) -> Sequence[Box]:
        return self._frame.boxes(terms.both(self._rest, [term]))

    def _carried(
        self, boxes: Sequence[Box], arrives: Peers | None, leaves: Peers | None
    ) -> list[Clause]:
        effect = Effect(self.fate, self._rule.log, self._protect.protection, arrives, leaves)
        return [Clause(box, effect) for box in boxes]

    def _dropped(self, boxes: Sequence[Box]) -> list[Clause]:
        return [Clause(box, Effect(Fate.DROPPED, self._rule.log)) for box in boxes]


def _separations(names: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """A few ways to halve the names, such that any two fall on either side of one of them."""
    for bit in range(max(len(names) - 1, 0).bit_length()):
        low = [name for number, name in enumerate(names) if not number >> bit & 1]
        high = [name for number, name in enumerate(names) if number >> bit & 1]
        yield low, high
        yield high, low


def _part(end: End, *names: str) -> Ranges:
    return ranges(span for name in names if name in end.parts for span in end.parts[name].spans)

"""Which traffic changes verdict from one policy file to another.

Both files' rules go into one book, with those that they share entered once. A packet's verdict can
change only if its first match differs, and then the earlier of the two matches is a rule that the
other file does not run. So the work grows with the edit, and not with the policy.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from palisade.analysis import examples
from palisade.analysis.book import Book, Item, items_of
from palisade.analysis.clauses import Effect, Fate, unlike
from palisade.analysis.index import after, before, members
from palisade.analysis.lineup import Lineup, View
from palisade.analysis.results import ChangeKind, Decision, VerdictChange, VerdictDiff
from palisade.analysis.search import TooIntricateError, Wall, escape
from palisade.analysis.space import Box, Point, meet
from palisade.policy.model import PolicyFile
from palisade.sequences import longest_rising

MAX_CHANGES = 200  # of each kind
MAX_PAIRS = 50_000  # of rules that are compared, for each kind

_TRANSITIONS = {
    ChangeKind.UNPROTECTED: ([Fate.ENCRYPTED], [Fate.CLEAR, Fate.SIGNED]),
    ChangeKind.OPENED: ([Fate.DROPPED], [Fate.CLEAR, Fate.SIGNED]),
    ChangeKind.CLOSED: ([Fate.CLEAR, Fate.SIGNED, Fate.ENCRYPTED], [Fate.DROPPED]),
    ChangeKind.PROTECTED: ([Fate.DROPPED, Fate.CLEAR, Fate.SIGNED], [Fate.ENCRYPTED]),
    ChangeKind.REROUTED: ([Fate.ENCRYPTED], [Fate.ENCRYPTED]),
    ChangeKind.AUTHENTICATION: ([Fate.CLEAR, Fate.SIGNED], [Fate.CLEAR, Fate.SIGNED]),
}


def verdict_diff(
    old: PolicyFile | Mapping[str, PolicyFile | None] | None,
    new: PolicyFile,
    gateways: Collection[str] | None = None,
) -> VerdictDiff:
    """`old` is what all the gateways enforce, or what each does. None passes everything.

    A gateway that `new` does not cover is left alone, so nothing changes there.
    """
    fleets: dict[int, tuple[PolicyFile | None, list[str]]] = {}
    for name in new.covered:
        if gateways is None or name in gateways:
            file = old.get(name) if isinstance(old, Mapping) else old
            fleets.setdefault(id(file), (file, []))[1].append(name)
    comparisons = [_Comparison(file, new, names) for file, names in fleets.values()]
    changes: list[VerdictChange] = []
    complete = True
    for kind in ChangeKind:
        every = (change for each in comparisons for change in each.changes(kind))
        found = list(islice(every, MAX_CHANGES + 1))
        changes += found[:MAX_CHANGES]
        complete &= len(found) <= MAX_CHANGES
    return VerdictDiff(tuple(changes), complete and all(each.complete for each in comparisons))


class _Region(NamedTuple):
    """Some of `box` changes verdict on each of `gateways`."""

    gateways: frozenset[str]
    box: Box
    before: Effect
    after: Effect


class _Comparison:
    def __init__(self, old: PolicyFile | None, new: PolicyFile, gateways: Sequence[str]) -> None:
        items, old_places, new_places = _merge(items_of(old) if old else [], items_of(new))
        self._book = book = Book(items, new)
        self._old = Lineup(book, old, gateways, (book.rules[at] for at in old_places))
        self._new = Lineup(book, new, gateways, (book.rules[at] for at in new_places))
        self.complete = True

    def changes(self, kind: ChangeKind) -> Iterator[VerdictChange]:
        for number, (was, now, gateways) in enumerate(self._pairs(kind)):
            if number == MAX_PAIRS:
                self.complete = False
                return
            try:
                if regions := list(self._regions(kind, was, now, gateways)):
                    yield self._describe(kind, was, now, regions)
            except TooIntricateError:
                self.complete = False

    def _pairs(self, kind: ChangeKind) -> Iterator[tuple[int, int, frozenset[str]]]:
        """An old and a new rule that may be the first matches of one packet, and where."""
        were, are = (self._book.may(*fates) for fates in _TRANSITIONS[kind])
        yield from (
            (was, now, gateways)
            for now, was, gateways in self._overridden(self._new, are, self._old, were)
        )
        yield from self._overridden(self._old, were, self._new, are)

    def _overridden(
        self, own: Lineup, own_rules: int, other: Lineup, other_rules: int
    ) -> Iterator[tuple[int, int, frozenset[str]]]:
        """Each rule that only `own` runs, with the later rules of `other` that it overlaps."""
        book = self._book
        for position, runners in own.runners.items():  # the default, which matters most, is first
            shared = other.runners.get(position, frozenset())
            if runners == shared or not own_rules >> position & 1:
                continue
            if not (alone := runners - shared):
                continue
            entry = book.entries[position]
            view, later = other.of_all(alone), 0
            if not (rivals := other_rules & after(position) & ~book.always(entry.effect)):
                continue
            for box in entry.extent:
                last = Wall(book, view.certain, view.gateway).container(box) or book.unmanaged
                later |= book.index.touching(box, view.possible & before(last + 1))
            for partner in members(later & rivals):
                yield position, partner, alone & other.runners[partner]

    def _regions(
        self, kind: ChangeKind, was: int, now: int, gateways: frozenset[str]
    ) -> Iterator[_Region]:
        were, are = _TRANSITIONS[kind]
        for group in self._book.alike(gateways, was, now):
            member = min(group)
            olds = [each for each in self._book.clauses(was, member) if each.effect.fate in were]
            news = [each for each in self._book.clauses(now, member) if each.effect.fate in are]
            for (old_box, old), (new_box, new) in product(olds, news):
                shared = meet(old_box, new_box)
                for box in unlike(shared, old, new) if shared else ():
                    if reached := self._reached(box, was, now, group):
                        yield _Region(reached, box, old, new)

    def _reached(self, box: Box, was: int, now: int, gateways: frozenset[str]) -> frozenset[str]:
        """The gateways on which some of `box` gets as far as both rules."""
        ahead = self._ahead(was, now, gateways)
        if not escape(box, Wall(self._book, ahead.certain, ahead.gateway)):
            return frozenset()
        if ahead.certain == ahead.possible or escape(box, Wall(self._book, ahead.possible, None)):
            return gateways
        return frozenset(name for name in gateways if escape(box, self._wall(was, now, name)))

    def _ahead(self, was: int, now: int, gateways: frozenset[str]) -> View:
        old, new = self._old.of_all(gateways), self._new.of_all(gateways)
        return View(
            old.gateway,
            old.certain & before(was) | new.certain & before(now),
            old.possible & before(was) | new.possible & before(now),
        )

    def _wall(self, was: int, now: int, gateway: str) -> Wall:
        return Wall(self._book, self._ahead(was, now, frozenset([gateway])).certain, gateway)

    def _describe(
        self, kind: ChangeKind, was: int, now: int, regions: Sequence[_Region]
    ) -> VerdictChange:
        book, shown = self._book, regions[0]
        gateway = min(shown.gateways)
        wall = self._wall(was, now, gateway)
        point, example = examples.typical(book.frame, shown.box, wall, book.file.gateways[gateway])
        gateways = frozenset().union(*(region.gateways for region in regions))
        boxes, exact = examples.summary(
            examples.remainder(book, region.box, self._ahead(was, now, region.gateways))
            for region in regions
        )
        return VerdictChange(
            kind,
            (gateway, *sorted(gateways - {gateway})),
            self._decision(self._old, was, shown.before, point),
            self._decision(self._new, now, shown.after, point),
            tuple(map(book.frame.flow, boxes)),
            not exact,
            example,
        )

    @staticmethod
    def _decision(lineup: Lineup, position: int, effect: Effect, point: Point) -> Decision:
        return Decision(effect.action, lineup.refs.get(position), effect.tunnel_of(point))


def _merge(old: Sequence[Item], new: Sequence[Item]) -> tuple[list[Item], list[int], list[int]]:
    """One list that holds both in their order, and the place in it of each one's items."""
    places = {key: at for at, key in enumerate(_keys(old))}
    twins = [(places[key], at) for at, key in enumerate(_keys(new)) if key in places]
    kept = [twins[at] for at in longest_rising([was for was, _ in twins])]
    merged: list[Item] = []
    old_places: list[int] = []
    new_places: list[int] = []
    for was, now in *kept, (len(old), len(new)):
        for found, items, stop in (old_places, old, was), (new_places, new, now):
            for item in items[len(found) : stop]:
                found.append(len(merged))
                merged.append(item)
        if now < len(new):
            old_places.append(len(merged))
            new_places.append(len(merged))
            merged.append(new[now])
    return merged, old_places, new_places


def _keys(items: Sequence[Item]) -> Iterator[Hashable]:
    seen: Counter[Hashable] = Counter()
    for item in items:
        meaning = item.meaning
        seen[meaning] += 1
        yield meaning, seen[meaning]

"""Which items differ between two policy files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from palisade.editing.layout import Value
from palisade.editing.outline import Outline, Ref, Section, fields
from palisade.sequences import longest_rising


class Kind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    MOVED = "moved"
    REMOVED = "removed"


@dataclass(frozen=True)
class Change:
    kind: Kind
    item: Ref
    # The fields that differ, as they were and as they are.
    before: Mapping[str, Value]
    after: Mapping[str, Value]


def between(old: Outline, new: Outline) -> list[Change]:
    lists = dict.fromkeys([*new.lists(), *old.lists()])
    in_order = sorted(lists, key=lambda each: list(Section).index(each[0]))
    return [change for section, policy in in_order for change in within(old, new, section, policy)]


def within(old: Outline, new: Outline, section: Section, policy: str = "") -> Iterator[Change]:
    before, after = old.items(section, policy), new.items(section, policy)
    if section is Section.TESTS:
        yield from _of_tests(before, after)
        return
    is_ordered = section in (Section.RULES, Section.POLICIES)
    moves = _moves(list(before), list(after)) if is_ordered else {}
    for name, value in after.items():
        if name not in before:
            yield Change(Kind.ADDED, Ref(section, name, policy), {}, fields(section, value))
        elif value != before[name] or name in moves:
            was, now = fields(section, before[name]), fields(section, value)
            kind = Kind.MOVED if was == now else Kind.CHANGED
            if name in moves:
                was["position"], now["position"] = moves[name]
            if was != now:
                yield Change(kind, Ref(section, name, policy), _own(was, now), _own(now, was))
    for name, value in before.items():
        if name not in after:
            yield Change(Kind.REMOVED, Ref(section, name, policy), fields(section, value), {})


def _own(these: dict[str, Value], those: dict[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in these.items() if those.get(key) != value}


def _moves(before: list[str], after: list[str]) -> dict[str, tuple[str, str]]:
    """The old and the new position of the fewest items whose moves explain the new order."""
    places = {name: position for position, name in enumerate(before, 1)}
    order = [places[name] for name in after if name in places]
    if order == sorted(order):
        return {}
    stayed = {order[index] for index in longest_rising(order)}
    return {
        name: (str(places[name]), str(position))
        for position, name in enumerate(after, 1)
        if name in places and places[name] not in stayed
    }


def _of_tests(before: Mapping[str, Value], after: Mapping[str, Value]) -> Iterator[Change]:
    """Tests have no names, so one that differs is a new test."""
    was, now = set(map(repr, before.values())), set(map(repr, after.values()))
    for name, test in after.items():
        if repr(test) not in was:
            yield Change(Kind.ADDED, Ref(Section.TESTS, name), {}, fields(Section.TESTS, test))
    for name, test in before.items():
        if repr(test) not in now:
            yield Change(Kind.REMOVED, Ref(Section.TESTS, name), fields(Section.TESTS, test), {})

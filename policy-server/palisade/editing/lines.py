"""Comparing texts line by line, and joining two edits of one text."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from typing import NamedTuple

CONTEXT = 3


@dataclass(frozen=True)
class Line:
    old: int | None  # its number in each text
    new: int | None
    text: str


class Side(StrEnum):
    OURS = "ours"
    THEIRS = "theirs"


@dataclass(frozen=True)
class Clash:
    """Lines that both sides changed, in different ways."""

    line: int
    base: str
    ours: str
    theirs: str


class _Change(NamedTuple):
    start: int
    stop: int
    lines: list[str]


def hunks(old: str, new: str) -> list[tuple[Line, ...]]:
    """The changed lines with a few around them, as `diff -u` groups them."""
    before, after = old.splitlines(), new.splitlines()
    found = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT):
        hunk: list[Line] = []
        for kind, start, stop, first, last in group:
            if kind == "equal":
                hunk += (Line(n + 1, n + 1 + first - start, before[n]) for n in range(start, stop))
            else:
                hunk += (Line(n + 1, None, before[n]) for n in range(start, stop))
                hunk += (Line(None, n + 1, after[n]) for n in range(first, last))
        found.append(tuple(hunk))
    return found


def merge(base: str, ours: str, theirs: str, prefer: Side) -> tuple[str, list[Clash]]:
    """Both sides' changes to `base`. Where they clash, the text has those of `prefer`.

    Unlike git, this lets changes to neighbouring lines pass, since each line is often a rule.
    """
    lines = _split(base)
    changes = [(change, Side.OURS) for change in _changes(lines, _split(ours))]
    changes += [(change, Side.THEIRS) for change in _changes(lines, _split(theirs))]
    merged, clashes, position = [], [], 0
    for start, stop, group in _overlapping(changes):
        versions = {
            side: _patched(lines, start, stop, [change for change, by in group if by is side])
            for side in {by for _, by in group}
        }
        if len(set(versions.values())) > 1:
            original = "".join(lines[start:stop])
            clashes.append(Clash(start + 1, original, versions[Side.OURS], versions[Side.THEIRS]))
        merged += [*lines[position:start], versions.get(prefer, versions[group[0][1]])]
        position = stop
    return "".join(merged + lines[position:]), clashes


def _split(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _changes(base: list[str], edited: list[str]) -> Iterator[_Change]:
    for kind, start, stop, first, last in SequenceMatcher(None, base, edited).get_opcodes():
        if kind != "equal":
            yield _Change(start, stop, edited[first:last])


def _overlapping(
    changes: list[tuple[_Change, Side]],
) -> list[tuple[int, int, list[tuple[_Change, Side]]]]:
    """Two insertions at one place overlap too: their order would decide which rule wins."""
    groups: list[tuple[int, int, list[tuple[_Change, Side]]]] = []
    for change, side in sorted(changes):
        start, stop, members = groups[-1] if groups else (-1, -1, [])
        if change.start < stop or change.start == change.stop == start == stop:
            groups[-1] = start, max(stop, change.stop), [*members, (change, side)]
        else:
            groups.append((change.start, change.stop, [(change, side)]))
    return groups


def _patched(lines: list[str], start: int, stop: int, changes: list[_Change]) -> str:
    patched = []
    for change in changes:
        patched += lines[start : change.start] + change.lines
        start = change.stop
    return "".join(patched + lines[start:stop])

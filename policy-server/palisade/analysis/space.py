"""Sets of packets, as boxes: one set of numbers for each field of a packet."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

Ranges = tuple[int, ...]
"""A set of numbers, as the rising points at which it starts and stops: (1, 3, 7, 8) is 1, 2, 7."""

Box = tuple[Ranges, ...]
"""The packets whose every field is in its set. It is never empty."""

Point = Sequence[int]

_LONG = 32  # edges


def ranges(spans: Iterable[tuple[int, int]]) -> Ranges:
    """The union of spans, each given by its first and last number."""
    edges: list[int] = []
    for first, last in sorted(spans):
        if not edges or first > edges[-1]:
            edges += first, last + 1
        elif last >= edges[-1]:
            edges[-1] = last + 1
    return tuple(edges)


def spans(numbers: Ranges) -> Iterator[tuple[int, int]]:
    return ((numbers[at], numbers[at + 1] - 1) for at in range(0, len(numbers), 2))


def union(sets: Iterable[Ranges]) -> Ranges:
    found: Ranges = ()
    for numbers in sets:
        if more := without(numbers, found):
            found = tuple(sorted(set(found).symmetric_difference(more)))
    return found


def common(one: Ranges, other: Ranges) -> Ranges:
    if len(one) > len(other):
        one, other = other, one
    return _of_long(one, other) if len(one) > _LONG else _by_search(one, other)


@lru_cache(maxsize=64)
def _of_long(one: Ranges, other: Ranges) -> Ranges:
    """Each site of a topology asks this about the same few lists of all the sites."""
    if len(either := set(one).symmetric_difference(other)) < _LONG - 2:
        return without(one, tuple(sorted(either)))  # as the sites of a mesh, less one or another
    return _by_search(one, other)


def _by_search(one: Ranges, other: Ranges) -> Ranges:
    edges: list[int] = []
    for at in range(0, len(one), 2):
        start, stop = one[at], one[at + 1]
        low, high = bisect_right(other, start), bisect_left(other, stop)
        if low & 1:
            edges.append(start)
        edges += other[low:high]
        if high & 1:
            edges.append(stop)
    return tuple(edges)


def without(one: Ranges, other: Ranges) -> Ranges:
    """The edges of a set are those of its complement too."""
    if not one or not other:
        return one
    rest = other[1:] if other[0] == 0 else (0, *other)
    return common(one, (*rest, max(one[-1], other[-1]) + 1))


def corner(box: Box) -> Point:
    """Its least packet."""
    return [numbers[0] for numbers in box]


def holds(box: Box, point: Point) -> bool:
    for at, numbers in enumerate(box):  # noqa: SIM110 (far quicker than `all`)
        if not bisect_right(numbers, point[at]) & 1:
            return False
    return True


def meet(one: Box, other: Box) -> Box | None:
    fields = []
    for mine, theirs in zip(one, other, strict=True):
        shared = mine if mine == theirs else common(mine, theirs)
        if not shared:
            return None
        fields.append(shared)
    return tuple(fields)


def minus(one: Box, other: Box) -> list[Box]:
    """What is left of `one`, as boxes that share no packet."""
    core = meet(one, other)
    if core is None:
        return [one]
    return [
        (*core[:at], without(mine, shared), *one[at + 1 :])
        for at, (mine, shared) in enumerate(zip(one, core, strict=True))
        if mine != shared
    ]


def put(box: Box, at: int, numbers: Ranges) -> Box:
    return (*box[:at], numbers, *box[at + 1 :])


def narrow(box: Box, at: int, numbers: Ranges) -> Box | None:
    shared = common(box[at], numbers)
    return put(box, at, shared) if shared else None

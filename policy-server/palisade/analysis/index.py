"""Finding, among many rules, the few that may match some packet of a box.

A set of rules is an integer with one bit for each, so that a machine word handles dozens at once.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import xor

from palisade.analysis.space import Box, Point, Ranges, ranges, spans

_MAX_BUCKETS = 2048  # for one field; memory grows with this times the number of rules


def members(rules: int) -> Iterator[int]:
    """The positions in a set of rules, from the first rule on."""
    while rules:
        rest = rules & rules - 1
        yield (rules ^ rest).bit_length() - 1
        rules = rest


def before(position: int) -> int:
    return (1 << position) - 1


def after(position: int) -> int:
    return -2 << position


def set_of(positions: Iterable[int]) -> int:
    return sum(1 << position for position in positions)


class Index:
    """Its answers may hold rules that do not match, but never lack one that does."""

    def __init__(self, extents: Sequence[Sequence[Box]]) -> None:
        """`extents` has, for each rule, boxes that hold all that it can match."""
        width = max((len(box) for boxes in extents for box in boxes), default=0)
        self._fields = [
            _Field([[box[at] for box in boxes] for boxes in extents]) for at in range(width)
        ]

    def touching(self, box: Box, rules: int) -> int:
        for field, numbers in zip(self._fields, box, strict=True):
            rules &= field.touching(numbers)
        return rules

    def at(self, point: Point, rules: int) -> int:
        for field, number in zip(self._fields, point, strict=True):
            rules &= field.at(number)
        return rules


class _Field:
    """A field's numbers, cut into buckets. A segment tree holds the rules that reach each."""

    def __init__(self, rules: Sequence[Sequence[Ranges]]) -> None:
        edges = sorted(edge for sets in rules for numbers in sets for edge in numbers)
        self._edges = sorted(set(edges))
        if len(self._edges) > _MAX_BUCKETS:
            self._edges = sorted(set(edges[:: len(edges) // _MAX_BUCKETS + 1]))
        self._size = len(self._edges) + 1
        toggles = [0] * (self._size + 1)
        buckets: dict[tuple[Ranges, ...], Ranges] = {}
        for position, sets in enumerate(map(tuple, rules)):
            if sets not in buckets:
                buckets[sets] = ranges(span for each in sets for span in self._buckets(each))
            for edge in buckets[sets]:
                toggles[edge] ^= 1 << position
        self._tree = [0] * self._size + list(accumulate(toggles[:-1], xor))
        for node in range(self._size - 1, 0, -1):
            self._tree[node] = self._tree[2 * node] | self._tree[2 * node + 1]

    def at(self, number: int) -> int:
        return self._tree[self._size + bisect_right(self._edges, number)]

    def touching(self, numbers: Ranges) -> int:
        rules = 0
        for first, last in self._buckets(numbers):
            low, high = first + self._size, last + self._size + 1
            while low < high:
                if low & 1:
                    rules |= self._tree[low]
                if high & 1:
                    rules |= self._tree[high - 1]
                low, high = low + 1 >> 1, high >> 1
        return rules

    def _buckets(self, numbers: Ranges) -> Iterator[tuple[int, int]]:
        for first, last in spans(numbers):
            yield bisect_right(self._edges, first), bisect_right(self._edges, last)

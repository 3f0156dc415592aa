"""Sets of packets, as unions of boxes that have a set of numbers for each field."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.ports import LAST_PORT

Numbers: TypeAlias = Addresses  # its arithmetic serves any integers

_LAST_INTERFACE = 1 << 32  # they are numbered as they are met


def numbers(values: Iterable[int]) -> Numbers:
    return Numbers.of(Span(value, value) for value in values)


def between(first: int, last: int) -> Numbers:
    return Numbers((Span(first, last),))


def members(values: Numbers) -> list[int]:
    return [value for first, last in values.spans for value in range(first, last + 1)]


class Box(NamedTuple):
    """Ports and ICMP types are narrowed only in a box that has one protocol."""

    inputs: Numbers = between(0, _LAST_INTERFACE)
    outputs: Numbers = between(0, _LAST_INTERFACE)
    sources: Numbers = EVERYWHERE
    destinations: Numbers = EVERYWHERE
    protocols: Numbers = between(0, 255)
    ports: Numbers = between(0, LAST_PORT)
    source_ports: Numbers = between(0, LAST_PORT)
    icmp_types: Numbers = between(0, 255)


EVERYTHING = Box()


class TooComplexError(Exception):
    pass


class Algebra:
    """Does the arithmetic, which can grow exponentially, within a budget of steps."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def common(self, ours: Iterable[Box], theirs: list[Box]) -> list[Box]:
        return [both for one in ours for other in theirs if (both := self._meet(one, other))]

    def without(self, ours: list[Box], theirs: Iterable[Box]) -> list[Box]:
        for other in theirs:
            ours = [piece for one in ours for piece in self._pieces(one, other)]
        return ours

    def _meet(self, one: Box, other: Box) -> Box | None:
        self._spend(1)
        fields = []
        for ours, theirs, whole in zip(one, other, EVERYTHING, strict=True):
            if theirs is whole or theirs is ours:
                fields.append(ours)
            elif ours is whole:
                fields.append(theirs)
            else:
                # The cost of an intersection is that of its left side.
                few, many = sorted((ours, theirs), key=lambda field: len(field.spans))
                both = few & many
                self._spend(1 + (len(few.spans) + len(both.spans)) // 4)
                if not both:
                    return None
                fields.append(both)
        return Box(*fields)

    def _pieces(self, one: Box, other: Box) -> Iterator[Box]:
        """What lies outside `other` in its first field, then what does so in its second..."""
        both = self._meet(one, other)
        if both is None:
            yield one
            return
        for at, (ours, shared) in enumerate(zip(one, both, strict=True)):
            if ours != shared:
                self._spend(1 + len(ours.spans) // 4)
                yield Box._make((*both[:at], ours - shared, *one[at + 1 :]))

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise TooComplexError

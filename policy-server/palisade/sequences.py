"""Finding what kept its order when a list was edited."""

from bisect import bisect_left
from collections.abc import Sequence


def longest_rising(numbers: Sequence[int]) -> list[int]:
    """The positions of a longest strictly rising subsequence, in O(n log n)."""
    ends: list[int] = []  # for each length, the position of the least number that ends such a run
    previous = []
    for position, number in enumerate(numbers):
        length = bisect_left(ends, number, key=numbers.__getitem__)
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [position]
    positions = []
    position = ends[-1] if ends else -1
    while position >= 0:
        positions.append(position)
        position = previous[position]
    return positions[::-1]

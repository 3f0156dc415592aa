"""Measurements and their targets, and the ways to take them fairly."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")


class BenchError(Exception):
    """An experiment did not do what it claims to measure, so it has no result."""


@dataclass(frozen=True)
class Target:
    relation: Literal["<=", ">="]
    limit: float


@dataclass(frozen=True)
class Point:
    """A measure's place in a plot. Numbers for `x` give curves, and names give bars."""

    plot: str
    series: str
    x: int | str
    axis: str = ""  # what `x` counts


@dataclass(frozen=True)
class Measure:
    key: str
    title: str
    unit: str
    samples: Sequence[float]  # one for each round
    target: Target | None = None
    backend: str = ""
    point: Point | None = None
    in_2003: str = ""  # what NAI Labs' SMIP report gave
    absent: str = ""  # why there are no samples

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def met(self) -> bool | None:
        match self.target if self.samples else None:
            case Target("<=", limit):
                return self.median <= limit
            case Target(">=", limit):
                return self.median >= limit
        return None


def interleave(
    trials: Mapping[str, Callable[[], T]],
    rounds: int,
    say: Callable[[str], None] = lambda _: None,
) -> dict[str, list[T]]:
    """Runs every trial in each round, and each round from another start, so that none is favoured
    by the machine's drift or by what ran before it."""
    keys = list(trials)
    samples: dict[str, list[T]] = {key: [] for key in keys}
    for number in range(rounds):
        say(f"round {number + 1} of {rounds}")
        first = number % len(keys)
        for key in keys[first:] + keys[:first]:
            samples[key].append(trials[key]())
    return samples


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """The ratio within each round."""
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


def ratio(
    key: str,
    title: str,
    numerators: Sequence[float],
    denominators: Sequence[float],
    target: Target | None = None,
) -> Measure:
    return Measure(key, title, "x", ratios(numerators, denominators), target)

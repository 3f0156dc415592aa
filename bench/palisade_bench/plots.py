"""Where the marks of a plot go. The report's template draws them as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from palisade_bench.results import Measure, Point

WIDTH = 460  # as in the template
_MARGIN = 22
_CURVE_LEFT, _CURVE_HEIGHT = 54, 190
_BAR, _BAR_GAP, _CHARACTER, _LONGEST_NAME = 9, 8, 6.6, 36
_QUANTITIES = {"MB": "Memory", "Mbit/s": "Throughput"} | dict.fromkeys(["s", "ms", "µs"], "Time")
_WIDEST_LINEAR = 30  # values that are further apart get a logarithmic axis


@dataclass(frozen=True)
class Mark:
    """A median at (x, y), and the places of the least and the greatest sample on its axis."""

    x: float
    y: float
    low: float
    high: float
    measure: Measure


@dataclass(frozen=True)
class Plot:
    title: str
    unit: str
    axis: str  # of curves; bars have none
    box: tuple[float, float, float, float]  # left, top, right, bottom
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    series: dict[str, list[Mark]]


class _Scale:
    def __init__(self, values: Iterable[float], start: float, end: float, *, log: bool) -> None:
        found = sorted(values)
        least, most = found[0], found[-1]
        self._start, self._end = start, end
        self._log = log and least > 0 and most > least
        if self._log:
            powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
            self._ticks = [10.0**power for power in powers]
        else:
            most = max(most, 1e-9)
            decade = 10.0 ** math.floor(math.log10(most / 5))
            step = next(decade * each for each in (1, 2, 5, 10, 20) if most <= 5 * decade * each)
            self._ticks = [step * number for number in range(math.ceil(most / step) + 1)]

    def __call__(self, value: float) -> float:
        first, last = self._ticks[0], self._ticks[-1]
        share = math.log(value / first, last / first) if self._log else max(value, 0) / last
        return round(self._start + share * (self._end - self._start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self(tick), f"{tick:,.6g}") for tick in self._ticks]


Placed = Sequence[tuple[Point, Measure]]


def lay_out(measures: Sequence[Measure]) -> list[Plot]:
    """Where no measure has a place, those of one unit are compared with each other."""
    order = list(dict.fromkeys(["", *(each.point.series for each in measures if each.point)]))
    measures = [each for each in measures if each.samples]
    placed = [(each.point, each) for each in measures if each.point] or [
        (Point(_QUANTITIES.get(each.unit, ""), "", each.title), each)
        for each in measures
        if each.unit != "x" and not each.title.startswith(" ")
    ]
    groups = defaultdict(list)
    for point, measure in placed:
        groups[point.plot, measure.unit, isinstance(point.x, int)].append((point, measure))
    return [
        (_curves if numeric else _bars)(title, unit, group, order)
        for (title, unit, numeric), group in groups.items()
        if len(group) > 1
    ]


def _no_marks(placed: Placed, order: list[str]) -> dict[str, list[Mark]]:
    """In the experiment's order, so that a series has the same colour in each of its plots."""
    return {name: [] for name in sorted({point.series for point, _ in placed}, key=order.index)}


def _curves(title: str, unit: str, placed: Placed, order: list[str]) -> Plot:
    left, top, right, bottom = _CURVE_LEFT, 10, WIDTH - _MARGIN, _CURVE_HEIGHT
    samples = [sample for _, measure in placed for sample in measure.samples]
    across = _Scale((int(point.x) for point, _ in placed), left, right, log=True)
    up = _Scale(samples, bottom, top, log=max(samples) > _WIDEST_LINEAR * min(samples))
    series = _no_marks(placed, order)
    for point, each in placed:
        low, high = up(min(each.samples)), up(max(each.samples))
        series[point.series].append(Mark(across(int(point.x)), up(each.median), low, high, each))
    axis = placed[0][0].axis or "size"
    return Plot(title, unit, axis, (left, top, right, bottom), across.ticks, up.ticks, series)


def _bars(title: str, unit: str, placed: Placed, order: list[str]) -> Plot:
    names = list(dict.fromkeys(str(point.x) for point, _ in placed))
    series = _no_marks(placed, order)
    labels = [name[: _LONGEST_NAME - 1] + "…" if name[_LONGEST_NAME:] else name for name in names]
    left, top, right = round(_CHARACTER * max(map(len, labels))) + 16, 4, WIDTH - _MARGIN
    pitch = _BAR * len(series) + _BAR_GAP
    across = _Scale((max(measure.samples) for _, measure in placed), left, right, log=False)
    for point, each in placed:
        place = list(series).index(point.series) + 0.5
        y = top + pitch * names.index(str(point.x)) + _BAR_GAP / 2 + _BAR * place
        low, high = across(min(each.samples)), across(max(each.samples))
        series[point.series].append(Mark(across(each.median), y, low, high, each))
    rows = [(top + pitch * (number + 0.5), label) for number, label in enumerate(labels)]
    box = left, top, right, top + pitch * len(names)
    return Plot(title, unit, "", box, across.ticks, rows, series)

"""A graph of traffic, in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from palisade.services.monitoring import Sample

_LEAST_SCALE = 1000  # bits a second


@dataclass(frozen=True)
class Line:
    label: str
    stroke: str  # SVG paths
    area: str
    octets: int
    peak: float  # octets a second


@dataclass(frozen=True)
class Chart:
    samples: Sequence[Sample]
    lines: tuple[Line, Line]
    top: float  # octets a second

    @property
    def blank(self) -> bool:
        return not any(sample.seconds for sample in self.samples)


def chart(samples: Sequence[Sample]) -> Chart:
    rates = (max(s.in_octets, s.out_octets) / s.seconds for s in samples if s.seconds)
    top = _round_up(8 * max(rates, default=0)) / 8
    received = _line("Received", samples, lambda sample: sample.in_octets, top)
    sent = _line("Sent", samples, lambda sample: sample.out_octets, top)
    return Chart(samples, (received, sent), top)


def _round_up(bits: float) -> float:
    bits = max(bits, _LEAST_SCALE)
    power = 10.0 ** math.floor(math.log10(bits))
    return next(power * digit for digit in (1, 2, 4, 6, 8, 10) if power * digit >= bits)


def _line(
    label: str, samples: Sequence[Sample], octets: Callable[[Sample], int], top: float
) -> Line:
    """It breaks where the gateway was not watched."""
    width = 100 / len(samples)
    stroke, area, peak = [], [], 0.0
    for watched, run in groupby(enumerate(samples), lambda each: each[1].seconds > 0):
        if not watched:
            continue
        rates = [(index + 0.5, octets(sample) / sample.seconds) for index, sample in run]
        (first, first_rate), (last, last_rate) = rates[0], rates[-1]
        rates = [(first - 0.5, first_rate), *rates, (last + 0.5, last_rate)]
        points = " ".join(f"{x * width:.2f},{100 - 100 * rate / top:.2f}" for x, rate in rates)
        stroke.append(f"M{points}")
        area.append(f"M{points}V100H{(first - 0.5) * width:.2f}Z")
        peak = max(peak, *(rate for _, rate in rates))
    return Line(label, "".join(stroke), "".join(area), sum(map(octets, samples)), peak)

"""The rate monitor."""

from collections.abc import Iterator
from dataclasses import dataclass

from palisade.policy import fields, vocabulary
from palisade.policy.defences.kind import Figures, Kind, Readings, rows_in
from palisade.policy.document import MisplacedError, Node
from palisade.policy.model import Defence, Packet, Rule
from palisade.policy.objects import Objects
from palisade.rows import Key, Row, Rows

MONITOR, TOP = "palisadeRateMonitorTable", "palisadeRateTopTable"
SHOWN = 20  # of the top prefixes

_USUAL_THRESHOLD, _USUAL_RATIO, _USUAL_HOLD = 1000, 100, 10
_LEAST_MEMORY, _USUAL_MEMORY, _MOST_MEMORY = 128, 1024, 16 << 10
_COUNTERS = {
    "palisadeRateMonitorPackets": "packets counted",
    "palisadeRateMonitorFloods": "floods found",
    "palisadeRateMonitorMemoryUsed": "KB in use now",
}
_FLOODS = ("source", "victim")


@dataclass(frozen=True)
class RateMonitor(Defence):
    threshold: int
    ratio: int
    hold: int
    memory: int

    def rows(self) -> Rows:
        row: Row = {
            "palisadeRateMonitorThreshold": self.threshold,
            "palisadeRateMonitorRatio": self.ratio,
            "palisadeRateMonitorHold": self.hold,
            "palisadeRateMonitorMemory": self.memory,
        }
        return {Key(MONITOR, (1,)): row}

    def remarks(self, packet: Packet, rule: Rule) -> Iterator[str]:
        yield (
            f"takes it for a flood from {self.threshold:,} packets a second, if fewer than 1 in "
            f"{self.ratio:,} come back. This trace assumes no flood"
        )


def _read(node: Node, objects: Objects) -> RateMonitor:
    given = fields.record(node, vocabulary.RATE_MONITOR)
    threshold, ratio, hold, memory = map(given.get, ("threshold", "ratio", "hold", "memory"))
    size = fields.quantity(memory, {"KB": 1, "MB": 1024}, _MOST_MEMORY) if memory else _USUAL_MEMORY
    if memory and size < _LEAST_MEMORY:
        cause = "so little memory cannot hold an IPv6 flood's two ends."
        raise MisplacedError(memory.line, cause, f"Give at least {_LEAST_MEMORY}KB.")
    return RateMonitor(
        node.line,
        fields.summary(node),
        fields.number(threshold, 10, 100_000_000) if threshold else _USUAL_THRESHOLD,
        fields.number(ratio, 2, 1000) if ratio else _USUAL_RATIO,
        fields.quantity(hold, {"s": 1, "m": 60, "h": 3600}, 3600) if hold else _USUAL_HOLD,
        size,
    )


def _counters(readings: Readings) -> Iterator[tuple[str, int]]:
    for _, row in rows_in(readings, MONITOR):
        yield from ((name, row[column]) for column, name in _COUNTERS.items())


def _top_prefixes(readings: Readings) -> Figures:
    found = [
        (
            row["palisadeRateTopState"],
            prefix,
            (row["palisadeRateTopSent"], row["palisadeRateTopReceived"]),
        )
        for prefix, row in rows_in(readings, TOP)
    ]
    found.sort(key=lambda each: (each[0] in _FLOODS, max(each[2])), reverse=True)
    lines = [(f"{prefix} ({state})", rates) for state, prefix, rates in found[:SHOWN]]
    return Figures(("Busy prefix", "Sent/s", "Received/s"), lines)


KIND = Kind(
    "rate_monitor", "rate monitor", _read, (MONITOR,), (MONITOR, TOP), _counters, _top_prefixes
)

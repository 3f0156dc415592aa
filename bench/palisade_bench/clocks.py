"""What a job costs, by the wall clock and in CPU at each end."""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from palisade_bench.results import Measure
from palisade_lab import Gateway


class Times(NamedTuple):
    """In seconds."""

    wall: float
    manager: float
    gateway: float


def timed(gateways: Sequence[Gateway], job: Callable[[], object]) -> Times:
    """`job` must do its work in child processes."""
    daemons, own, began = daemon_seconds(gateways), os.times(), time.perf_counter()
    job()
    wall, children = time.perf_counter() - began, sum(os.times()[2:4]) - sum(own[2:4])
    return Times(wall, children, daemon_seconds(gateways) - daemons)


def durations(key: str, title: str, times: Sequence[Times]) -> list[Measure]:
    return [
        Measure(f"{key}.seconds", title, "s", [each.wall for each in times]),
        Measure(f"{key}.manager_cpu", "  manager's CPU", "s", [each.manager for each in times]),
        Measure(f"{key}.gateway_cpu", "  gateway's CPU", "s", [each.gateway for each in times]),
    ]


def daemon_seconds(gateways: Sequence[Gateway]) -> float:
    """From the scheduler's count: a small change takes less than one tick of /proc/PID/stat."""
    files = (
        f"/proc/{d.pid}/task/*/schedstat" for each in gateways for d in (each.snmpd, each.agent)
    )
    lines = gateways[0].run(["sh", "-c", f"cat {' '.join(files)}"]).splitlines()
    return sum(int(line.split()[0]) for line in lines) / 1e9

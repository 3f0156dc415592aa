"""The results, as a table and as JSON."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from rich import box
from rich.table import Column, Table

from palisade_bench.results import Measure

FORMAT_VERSION = 1
_DECIMALS = {"rows": 0, "gateways": 0, "MB": 0}
_VERDICTS = {True: "[green]met", False: "[bold red]missed", None: ""}


@dataclass(frozen=True)
class Machine:
    kernel: str
    guest: bool  # whether the gateways ran under QEMU
    cpu: str
    cores: int
    memory_bytes: int
    load: float  # the one-minute average, before the run

    def __str__(self) -> str:
        return (
            f"Linux {self.kernel}{' in a QEMU guest' if self.guest else ''}; {self.cpu}, "
            f"{self.cores} cores, {self.memory_bytes / 2**30:.0f} GiB; load {self.load:.1f}"
        )


def describe_machine(kernel: str, guest: bool) -> Machine:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Machine(
        kernel=kernel,
        guest=guest,
        cpu=model[1] if model else platform.machine(),
        cores=len(os.sched_getaffinity(0)),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        load=os.getloadavg()[0],
    )


def to_table(measures: Sequence[Measure]) -> Table:
    figures = (Column(name, justify="right", no_wrap=True) for name in ("Median", "Range"))
    table = Table(
        "Measure", "Back end", *figures, Column("Target", no_wrap=True), box=box.SIMPLE_HEAD
    )
    for measure in measures:
        median, low, high = (
            f"{value:,.{_DECIMALS.get(measure.unit, 2)}f}"
            for value in (measure.median, min(measure.samples), max(measure.samples))
        )
        target = measure.target
        table.add_row(
            measure.title,
            measure.backend,
            f"{median} {measure.unit}",
            f"{low} to {high}",
            f"{target.relation} {target.limit:g} {_VERDICTS[measure.met]}" if target else "",
        )
    return table


def to_json(machine: Machine, measures: Sequence[Measure]) -> dict[str, object]:
    return {
        "version": FORMAT_VERSION,
        "palisade": version("palisade"),
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": asdict(machine),
        "measures": [
            asdict(measure) | {"median": measure.median, "met": measure.met} for measure in measures
        ],
    }

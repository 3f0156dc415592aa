"""Runs experiments, and writes their results as each one ends."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from subprocess import SubprocessError

from palisade.errors import PalisadeError
from palisade_bench import experiments, prerequisites, record, report
from palisade_bench.backends import BACKENDS, DEFAULT_BACKEND
from palisade_bench.bench import Bench, Workshop
from palisade_bench.experiments import Experiment, Place
from palisade_bench.record import Machine, Result
from palisade_bench.results import BenchError, Measure
from palisade_bench.settings import Settings
from palisade_db import DatabaseError
from palisade_lab import LabError, Node

_FAILURES = (
    BenchError,
    LabError,
    PalisadeError,
    DatabaseError,
    OSError,
    SubprocessError,
    BrokenExecutor,
)


def run(
    chosen: Sequence[Experiment], settings: Settings, say: Callable[[str], None]
) -> Iterator[Result]:
    """An experiment that fails has a result that says why, and the others still run."""
    prerequisites.check(chosen)
    jobs = [
        (experiment, backend)
        for experiment in chosen
        for backend in (experiment.backends and (settings.backends or experiment.backends)) or [""]
    ]
    with ExitStack() as resources:
        workshop = Workshop(settings, resources, say)
        if any(experiment.throughput for experiment in chosen):
            workshop.tool()
        if any(experiment.place is Place.REMOTE for experiment in chosen):
            workshop.hosts()
        for number, (experiment, backend) in enumerate(jobs, 1):
            say(f"[{number}/{len(jobs)}] {experiment.name}{f' on {backend}' if backend else ''}")
            yield _run_one(workshop, experiment, backend)


def _run_one(workshop: Workshop, experiment: Experiment, backend: str) -> Result:
    bench = Bench(workshop, BACKENDS[backend or DEFAULT_BACKEND], experiment.place is Place.IPSEC)
    start = time.monotonic()
    machines: list[Machine] = []
    measures: list[Measure] = []
    failure = ""
    try:
        machines = _machines(bench, experiment.place)
        measures = experiment.measure(bench)
    except _FAILURES as error:
        failure = str(error)
    return Result(
        experiment.name,
        backend,
        experiment.title,
        machines,
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - start, 1),
        tool=bench.tool_name,
        in_2003=experiment.in_2003,
        error=failure,
        measures=[replace(each, backend=backend) for each in measures],
    )


def _machines(bench: Bench, place: Place) -> list[Machine]:
    if place is Place.REMOTE:
        return [host.machine() for host in bench.workshop.hosts()]
    machine = record.this_machine()
    if place is Place.SERVER:
        return [machine]
    lab = bench.lab
    with closing(Node(lab, "probe")) as probe:
        kernel = probe.read("/proc/sys/kernel/osrelease").strip()
    return [replace(machine, kernel=kernel, guest=lab.kernel == "guest", emulated=lab.emulated)]


def write(results: Sequence[Result], output: Path, page: Path) -> None:
    ordered = sorted(results, key=lambda result: experiments.rank(result.experiment))
    for path, text in (output, record.to_json(ordered)), (page, report.to_html(ordered)):
        partial = path.with_name(f".{path.name}.new")
        partial.write_text(text, encoding="utf-8", errors="replace")
        partial.replace(path)

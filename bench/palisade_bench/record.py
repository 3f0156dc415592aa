"""The results of runs, and their JSON. Each experiment names the machine that it ran on, so that
the results of several runs can share a report."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from palisade_bench.results import BenchError, Measure

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Machine:
    kernel: str
    guest: bool  # whether the gateways ran under QEMU
    cpu: str
    cores: int
    memory_bytes: int
    load: float  # the one-minute average, before the experiment
    emulated: bool = False  # whether QEMU ran without KVM
    name: str = ""  # of a host that was reached by ssh

    @property
    def system(self) -> str:
        guest = f" in {'an emulated' if self.emulated else 'a KVM'} guest" if self.guest else ""
        return (
            f"{self.name}{': ' if self.name else ''}Linux {self.kernel}{guest}; {self.cpu}, "
            f"{self.cores} cores, {self.memory_bytes / 2**30:.0f} GiB"
        )


def processor(cpuinfo: str, otherwise: str) -> str:
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    return model[1] if model else otherwise


def this_machine() -> Machine:
    return Machine(
        kernel=platform.release(),
        guest=False,
        cpu=processor(Path("/proc/cpuinfo").read_text(), platform.machine()),
        cores=len(os.sched_getaffinity(0)),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        load=os.getloadavg()[0],
    )


@dataclass(frozen=True)
class Result:
    """Of one experiment, on one back end."""

    experiment: str
    backend: str
    title: str
    machines: Sequence[Machine]
    finished_at: str
    seconds: float = 0
    palisade: str = field(default_factory=lambda: version("palisade"))
    tool: str = ""
    in_2003: str = ""
    error: str = ""
    measures: Sequence[Measure] = ()

    @property
    def emulated(self) -> bool:
        return any(machine.emulated for machine in self.machines)


def merge(results: Iterable[Result]) -> list[Result]:
    """A later result of an experiment replaces an earlier one from the same machines, unless only
    the earlier has figures."""
    latest: dict[object, Result] = {}
    for result in sorted(results, key=lambda each: (not each.error, each.finished_at)):
        systems = tuple(machine.system for machine in result.machines)
        latest[result.experiment, result.backend, result.tool, systems] = result
    succeeded = {(each.experiment, each.backend) for each in latest.values() if not each.error}
    return [
        each
        for each in latest.values()
        if not each.error or (each.experiment, each.backend) not in succeeded
    ]


def to_json(results: Sequence[Result]) -> str:
    measures = [
        asdict(measure)
        | {"median": measure.median if measure.samples else None, "met": measure.met}
        | {"emulated": result.emulated, "experiment": result.experiment, "result": number}
        for number, result in enumerate(results)
        for measure in result.measures
    ]
    machines = [machine for result in results for machine in result.machines]
    document = {
        "version": FORMAT_VERSION,
        "palisade": version("palisade"),
        "finished_at": max(result.finished_at for result in results),
        "machine": asdict(machines[0] if machines else this_machine()),
        "results": [
            {name: value for name, value in asdict(result).items() if name != "measures"}
            for result in results
        ],
        "measures": measures,
    }
    return json.dumps(document, indent=2) + "\n"


def load(path: Path) -> list[Result]:
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > FORMAT_VERSION:
            raise BenchError(
                f"{path}: its format is version {document['version']}, and this Palisade reads up "
                f"to {FORMAT_VERSION}.\nUpgrade Palisade."
            )
        return _results(_upgraded(document) if document["version"] == 1 else document)
    except OSError as error:
        cause = f"cannot read it: {error.strerror}"
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not JSON"
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    except (ValueError, LookupError, TypeError, RecursionError):
        cause = "it holds no results"
    raise BenchError(f"{path}: {cause}.\nName a JSON file that `palisade bench` wrote.")


def _results(document: dict[str, Any]) -> list[Result]:
    results = TypeAdapter(list[Result]).validate_python(document["results"])
    measures: dict[int, list[Measure]] = {number: [] for number in range(len(results))}
    parsed = TypeAdapter(list[Measure]).validate_python(document["measures"])
    for fields, measure in zip(document["measures"], parsed, strict=True):
        if not all(abs(sample) < 1e18 for sample in measure.samples):
            raise ValueError
        measures[fields["result"]].append(measure)
    if not results:
        raise ValueError
    return [replace(result, measures=measures[number]) for number, result in enumerate(results)]


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one machine, named no experiments, and did not tell emulation from KVM."""
    machine = document["machine"] | {"emulated": document["machine"]["guest"]}
    result = {"experiment": "earlier", "backend": "", "title": "An earlier run"}
    result |= {name: document[name] for name in ("finished_at", "palisade")}
    return {
        "results": [result | {"machines": [machine]}],
        "measures": [measure | {"result": 0} for measure in document["measures"]],
    }

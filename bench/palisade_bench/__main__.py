"""Runs the benchmarks in the lab, prints a table, and writes JSON."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from rich.console import Console

from palisade_bench import (
    change,
    checking,
    compilation,
    deployment,
    fleet,
    forwarding,
    memory,
    report,
    workload,
)
from palisade_bench.backends import BACKENDS
from palisade_bench.results import BenchError, Measure
from palisade_lab import Lab, LabError, Node

SHORT_ROUNDS_PER_ROUND = 5  # of packets and changes, which are short, and their differences small

# The back ends of each experiment, unless others are named. Deployments take long, and little of
# their time is the back end's.
EXPERIMENTS = {
    "packet": list(BACKENDS),
    "deployment": ["nftables"],
    "change": list(BACKENDS),
    "memory": list(BACKENDS),
    "fleet": ["nftables"],
    "compile": [],  # it needs no gateway
    "check": [],
}


@click.command(context_settings={"show_default": True})
@click.option("--rules", default=10_000, type=click.IntRange(1, 50_000), help="Size of the policy.")
@click.option("--rounds", default=3, type=click.IntRange(1, 100), help="Deployments of each kind.")
@click.option(
    "--memory-rules",
    default=100_000,
    type=click.IntRange(2, 100_000),
    help="Size of the policy whose memory is measured.",
)
@click.option("--gateways", default=200, type=click.IntRange(4, 253), help="Size of the fleet.")
@click.option("--spokes", default=1000, type=click.IntRange(2, 2000), help="Spokes to compile.")
@click.option(
    "--classbench",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of ClassBench rule sets, without which `check` is not measured.",
)
@click.option(
    "--only", multiple=True, type=click.Choice(list(EXPERIMENTS)), help="Run just this; repeatable."
)
@click.option(
    "--backend",
    "backends",
    multiple=True,
    type=click.Choice(list(BACKENDS)),
    help="Use just this back end; repeatable.",
)
@click.option(
    "--output",
    default="build/bench.json",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where the JSON goes.",
)
def main(
    rules: int,
    rounds: int,
    memory_rules: int,
    gateways: int,
    spokes: int,
    classbench: Path | None,
    only: tuple[str, ...],
    backends: tuple[str, ...],
    output: Path,
) -> None:
    """Measure packets, deployments, changes and memory. The targets are for the default sizes."""
    if "check" in only and not classbench:
        raise click.UsageError("--only check needs --classbench FOLDER.")
    policy = workload.make_rules(rules)
    short_rounds = SHORT_ROUNDS_PER_ROUND * rounds
    experiments = {
        "packet": partial(forwarding.measure, rules=policy, rounds=short_rounds),
        "deployment": partial(deployment.measure, rules=policy, rounds=rounds),
        "change": partial(change.measure, rules=policy, rounds=short_rounds),
        "fleet": partial(fleet.measure, size=gateways, rounds=rounds),
        "memory": partial(memory.measure, rules=workload.make_rules(memory_rules - 1)),
    }
    measures: list[Measure] = []
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with Lab(ipsec=False) as lab, tempfile.TemporaryDirectory() as scratch:
            kernel = Node(lab, "probe").run("uname -r").strip()
            machine = report.describe_machine(kernel, guest=lab.kernel == "guest")
            for name in only or EXPERIMENTS:
                if name == "compile":
                    click.echo("Measuring the compiler...", err=True)
                    measures += compilation.measure(spokes, rounds, Path(scratch))
                elif name == "check" and classbench:
                    click.echo("Measuring check...", err=True)
                    measures += checking.measure(classbench, rounds, Path(scratch))
                if not EXPERIMENTS[name]:
                    continue
                for backend in backends or EXPERIMENTS[name]:
                    click.echo(f"Measuring {name} on {backend}...", err=True)
                    found = experiments[name](lab, BACKENDS[backend], scratch=Path(scratch))
                    measures += (replace(each, backend=backend) for each in found)
    except (BenchError, LabError, OSError) as error:
        raise click.ClickException(str(error)) from error

    Console().print(str(machine), report.to_table(measures), highlight=False)
    output.write_text(json.dumps(report.to_json(machine, measures), indent=2) + "\n")
    click.echo(f"Wrote {output}.", err=True)


if __name__ == "__main__":
    main()

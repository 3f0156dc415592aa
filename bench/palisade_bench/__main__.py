"""Runs the benchmarks in the lab, prints a table, and writes JSON."""

import json
import tempfile
from pathlib import Path

import click
from rich.console import Console

from palisade_bench import deployment, forwarding, report, workload
from palisade_bench.results import BenchError
from palisade_lab import Lab, LabError, Node

PACKET_ROUNDS_PER_ROUND = 5  # they are short, and their differences small


@click.command(context_settings={"show_default": True})
@click.option("--rules", default=10_000, type=click.IntRange(1, 50_000), help="Size of the policy.")
@click.option("--rounds", default=3, type=click.IntRange(1, 100), help="Deployments of each kind.")
@click.option(
    "--output",
    default="build/bench.json",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where the JSON goes.",
)
def main(rules: int, rounds: int, output: Path) -> None:
    """Measure the cost of a packet and of a deployment. The targets are for 10,000 rules."""
    policy = workload.make_rules(rules)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with Lab(ipsec=False) as lab, tempfile.TemporaryDirectory() as scratch:
            kernel = Node(lab, "probe").run("uname -r").strip()
            machine = report.describe_machine(kernel, guest=lab.kernel == "guest")
            click.echo("Measuring packets...", err=True)
            packet_rounds = PACKET_ROUNDS_PER_ROUND * rounds
            measures = forwarding.measure(lab, policy, packet_rounds, Path(scratch))
            click.echo("Measuring deployments...", err=True)
            measures += deployment.measure(lab, policy, rounds, Path(scratch))
    except (BenchError, LabError, OSError) as error:
        raise click.ClickException(str(error)) from error

    Console().print(str(machine), report.to_table(measures), highlight=False)
    output.write_text(json.dumps(report.to_json(machine, measures), indent=2) + "\n")
    click.echo(f"Wrote {output}.", err=True)


if __name__ == "__main__":
    main()

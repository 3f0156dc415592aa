"""The command that runs the benchmarks."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from palisade.cli import output as printing
from palisade.cli.common import GC_THRESHOLDS

F = TypeVar("F", bound=Callable[..., None])

_FULL: dict[str, Any] = {"rounds": 7, "seconds": 2.0}
_BETWEEN_HOSTS: dict[str, Any] = {"seconds": 1.0}  # for TCP to reach its speed on a real path
_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _size(name: str, least: int, most: int, meaning: str) -> Callable[[F], F]:
    return click.option(name, type=click.IntRange(least, most), metavar="N", help=meaning)


@click.command()
@click.option("--list", "list_them", is_flag=True, help="List the experiments, and run none.")
@click.option("--only", multiple=True, metavar="NAME", help="An experiment or a place; repeatable.")
@click.option("--skip", multiple=True, metavar="NAME", help="Leave this one out; repeatable.")
@click.option("--full", is_flag=True, help="More rounds, longer samples and more sizes: hours.")
@click.option(
    "--between",
    nargs=2,
    metavar="HOST HOST",
    help="Measure between two hosts of yours, by ssh. Each is [USER@]NAME[=ADDRESS].",
)
@click.option(
    "--enrolled",
    nargs=2,
    metavar="GATEWAY GATEWAY",
    help="The names of those hosts as gateways, if their agents are to be measured too.",
)
@click.option("--ssh-config", type=_INPUT, help="For ssh's -F.")
@click.option(
    "--tool", type=click.Choice(["netperf", "iperf3"]), help="By default, the first found."
)
@click.option(
    "--backend",
    "backends",
    multiple=True,
    type=click.Choice(["nftables", "iptables"]),
    help="Use just this back end; repeatable.",
)
@click.option("--cipher", "ciphers", multiple=True, metavar="NAME", help="Just this; repeatable.")
@click.option(
    "--classbench",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of ClassBench rule sets, for the experiments that need one.",
)
@click.option("--pcap", type=_INPUT, help="A capture, for `replay` to send in the lab.")
@_size("--rounds", 1, 100, "Of each trial; short ones get five times as many.  [3]")
@click.option("--seconds", type=click.FloatRange(0.01, 60), help="Of a throughput sample.  [0.2]")
@_size("--rules", 1, 50_000, "Size of the policy.  [10000]")
@_size("--memory-rules", 2, 100_000, "Size of the large policy.  [100000]")
@_size("--filters", 1, 10_000, "Most filters of one kind.  [1000]")
@_size("--sas", 2, 4000, "Most SAs beside the tunnel that is measured.  [1000]")
@_size("--sources", 16, 65_536, "Most sources that the rate monitor sees.  [65536]")
@_size("--gateways", 4, 253, "Size of the fleet.  [200]")
@_size("--watched", 4, 1000, "Size of the fleet behind the console.  [500]")
@_size("--spokes", 2, 2000, "Spokes to compile.  [1000]")
@click.option(
    "--merge",
    multiple=True,
    type=_INPUT,
    help="Put these earlier results in the report; repeatable. Then only what --only or --between "
    "names is run.",
)
@click.option("--output", default="bench.json", type=_OUTPUT, help="Where the JSON goes.")
@click.option("--html", type=_OUTPUT, help="Where the report goes; by default, beside the JSON.")
def bench(
    list_them: bool,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    merge: tuple[Path, ...],
    output: Path,
    html: Path | None,
    **options: Any,
) -> None:
    """Measure gateways in the lab, or between two hosts of yours.

    It writes JSON and an HTML report. The targets are for the default sizes, and a missed one does
    not change the exit status.
    """
    from rich.console import Console

    from palisade_bench import experiments, record, report, runner
    from palisade_bench.results import BenchError
    from palisade_bench.settings import Settings

    if list_them:
        rows = [(each.name, each.place, each.title) for each in experiments.EXPERIMENTS]
        printing.print_lines(printing.table(("Experiment", "Place", "Measures"), rows))
        return

    gc.set_threshold(*GC_THRESHOLDS)
    given = {name: value for name, value in options.items() if value}
    defaults = _FULL if options["full"] else _BETWEEN_HOSTS if options["between"] else {}
    settings = Settings(**(defaults | given))
    runs = only or settings.between or not merge
    try:
        chosen = experiments.choose(only, skip, settings, printing.note) if runs else []
    except BenchError as error:
        raise click.UsageError(str(error)) from None
    page = html or output.with_suffix(".html")
    if page.resolve() == output.resolve():
        raise click.UsageError("The JSON and the report need two files. Give --html another name.")

    failed = []
    try:
        results = record.merge(result for path in merge for result in record.load(path))
        for path in output, page:
            _require_writable(path)
        for result in [] if chosen else results:
            Console().print(report.to_table(result))
        for result in runner.run(chosen, settings, printing.note):
            if result.error:
                failed.append(result.experiment)
                printing.note(f"error: {result.experiment}: {result.error}")
            else:
                Console().print(report.to_table(result))
            results = record.merge([*results, result])
            runner.write(results, output, page)
        if not chosen:
            runner.write(results, output, page)
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from None
    printing.note(f"Wrote {output} and {page}.")
    if failed:
        raise click.ClickException(f"no figures from: {', '.join(failed)}. The causes are above.")


def _require_writable(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not path.is_file()):
        raise click.ClickException(f"{path}: cannot write a file there.\nName another place.")


COMMANDS = (bench,)

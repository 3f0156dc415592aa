"""The results, as a table for the terminal and as one HTML page that needs no other file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from rich import box
from rich.table import Column, Table
from rich.text import Text

from palisade.errors import printable
from palisade_bench import plots
from palisade_bench.record import Result
from palisade_bench.results import Measure

_COUNTS = {"rows", "gateways", "PDUs"}
_RELATIONS = {"<=": "≤", ">=": "≥"}


def figure(value: float, unit: str) -> str:
    """Three significant digits, or all that a whole number has."""
    decimals = 0 if unit in _COUNTS else sum(abs(value) < limit for limit in (99.95, 9.995, 0.1))
    return f"{value:,.{decimals}f}"


def median(measure: Measure) -> str:
    return f"{figure(measure.median, measure.unit)} {measure.unit}" if measure.samples else "none"


def spread(measure: Measure) -> str:
    if len(measure.samples) < 2:
        return ""
    return " to ".join(figure(end(measure.samples), measure.unit) for end in (min, max))


def goal(measure: Measure) -> str:
    target = measure.target
    return f"{_RELATIONS[target.relation]} {target.limit:g}" if target else ""


def is_headline(measure: Measure) -> bool:
    """The points of curves are too many to list with the rest."""
    return bool(measure.target) or not (measure.point and isinstance(measure.point.x, int))


def to_table(result: Result) -> Table:
    backend = f", on {result.backend}" if result.backend else ""
    notes = [machine.system for machine in result.machines] + [result.tool] * bool(result.tool)
    table = Table(
        Column("Measure", ratio=1),
        *(Column(name, justify="right", no_wrap=True) for name in ("Median", "Range")),
        Column("Target", no_wrap=True),
        title=Text(f"{printable(result.title)}{printable(backend)}", "bold"),
        caption=Text("\n".join(map(printable, notes))),
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        expand=True,
    )
    points = [each.point for each in result.measures if each.point]
    ends = {(point.plot, point.series): point for point in points}.values()
    for measure in (each for each in result.measures if is_headline(each) or each.point in ends):
        verdicts = {True: (" met", "green"), False: (" missed", "bold red"), None: ("", "")}
        title = f"{measure.title}: {measure.absent}" if measure.absent else measure.title
        emulated = " (emulated)" if result.emulated and measure.samples else ""
        table.add_row(
            Text(printable(title) + emulated),
            Text(printable(median(measure))),
            spread(measure),
            Text.assemble(goal(measure), verdicts[measure.met]),
        )
    return table


def to_html(results: Sequence[Result]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"median": median, "spread": spread, "goal": goal}
    environment.tests["headline"] = is_headline
    return environment.get_template("report.html").render(
        results=results,
        systems=dict.fromkeys(machine.system for each in results for machine in each.machines),
        verdicts=[measure.met for each in results for measure in each.measures if measure.target],
        plots_of=plots.lay_out,
    )

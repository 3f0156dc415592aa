"""Commands that translate other tools' files."""

import dataclasses
import glob
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from palisade.cli import output
from palisade.cli.common import file_argument, json_option
from palisade.errors import PalisadeError, Problem, count, printable

if TYPE_CHECKING:
    from palisade.importers import Imported, Source

INEXACT = 3  # the exit status when a policy is printed, but differs from its source

_ALIKE_SHOWN = 5

_PATH = click.Path(path_type=Path, readable=False)
_gateway_option = click.option(
    "--gateway", default="gateway", show_default=True, help="The gateway's name in the policy."
)


@click.group("import")
def import_() -> None:
    """Print a policy file made from another tool's file. FILE may be - for stdin.

    Exits with 0 if the policy treats every flow as the file does, with 3 if it differs at the
    lines that are reported, and with 1 if the file cannot be read.
    """


@import_.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_PATH)
@_gateway_option
@click.option(
    "--interface",
    "interfaces",
    metavar="NAME[=NETWORK,...]",
    multiple=True,
    help="An interface of the gateway, and what is routed by it; =any is the default route. "
    "Needed for wildcards, and for -o in a file that has -i too. Repeatable.",
)
@click.option(
    "--family", type=click.Choice(["4", "6"]), help="Of a table whose text does not tell."
)
@click.option(
    "--in-doubt",
    type=click.Choice(["drop", "accept"]),
    default="drop",
    show_default=True,
    help="What to do with flows whose verdict depends on a rule that cannot be translated.",
)
@json_option
def iptables(
    files: Sequence[Path],
    gateway: str,
    interfaces: Sequence[str],
    family: str | None,
    in_doubt: str,
    as_json: bool,
) -> None:
    """Translate the filter tables that iptables-save and ip6tables-save print."""
    from palisade.importers.iptables import translate

    networks: dict[str, list[str]] = {}
    for name, _, listed in (each.partition("=") for each in interfaces):
        networks.setdefault(name, []).extend(listed.replace(",", " ").split())
    imported = translate(
        *map(_read, files),
        gateway=gateway,
        interfaces=networks,
        family=int(family) if family else None,
        in_doubt=in_doubt,
    )
    _print(imported, as_json)


@import_.command()
@file_argument
@_gateway_option
@click.option("--address", help="The gateway's own, for connections that have no local_addrs.")
@json_option
def swanctl(file: Path, gateway: str, address: str | None, as_json: bool) -> None:
    """Translate the connections of a swanctl.conf, and of the files that it includes."""
    from palisade.importers.swanctl import translate

    _print(translate(_read(file), gateway=gateway, address=address, includer=_included), as_json)


@import_.command()
@file_argument
@click.option(
    "--kind",
    type=click.Choice(["gateways", "networks"]),
    help="What the file lists. By default, its header tells.",
)
@json_option
def csv(file: Path, kind: str | None, as_json: bool) -> None:
    """Translate a CSV list of gateways or of networks."""
    from palisade.importers.inventory import translate

    _print(translate(_read(file), kind=kind), as_json)


@import_.command()
@file_argument
@_gateway_option
@click.option(
    "--actions",
    type=click.Choice(["alternate", "accept", "drop"]),
    default="alternate",
    show_default=True,
    help="A set has no actions. With alternate, odd rules accept and even ones drop.",
)
@json_option
def classbench(file: Path, gateway: str, actions: str, as_json: bool) -> None:
    """Translate a ClassBench filter set."""
    from palisade.importers.classbench import translate

    _print(translate(_read(file), gateway=gateway, actions=actions), as_json)


def _read(path: Path) -> "Source":
    from palisade.importers.source import MAX_BYTES, Source

    try:
        with click.open_file(path, "rb") as file:
            return Source("stdin" if str(path) == "-" else str(path), file.read(MAX_BYTES + 1))
    except OSError as error:
        raise PalisadeError(
            f"{printable(str(path))}: {error.strerror}.\nGive the path of the file to import."
        ) from None


def _included(pattern: str, including: str) -> Iterator["Source"]:
    folder = Path(including).parent
    for name in sorted(glob.glob(pattern, root_dir=folder)) if pattern.isprintable() else ():
        if (folder / name).is_file():
            yield _read(folder / name)


def _print(imported: "Imported", as_json: bool) -> None:
    if as_json:
        output.print_json({"ok": True, "exact": imported.exact, **output.plain(imported)})
    else:
        click.echo(imported.text.encode(), nl=False)  # UTF-8, whatever the locale
        output.warnings(_folded(imported.warnings))
        for difference in imported.differences:
            output.note(str(difference))
        if not imported.exact:
            places = count(len(imported.differences), "place")
            output.note(f"The policy differs from its source in {places}. Review it before use.")
    if not imported.exact:
        sys.exit(INEXACT)


def _folded(warnings: Sequence[Problem]) -> Iterator[Problem]:
    """The first few of each kind of warning, the last of which counts the rest."""
    totals = Counter(warning.cause for warning in warnings)
    shown = Counter[str]()
    for warning in warnings:
        shown[warning.cause] += 1
        rest = totals[warning.cause] - _ALIKE_SHOWN
        if shown[warning.cause] == _ALIKE_SHOWN and rest:
            more = f"So it is on {count(rest, 'more line')}; --json lists them all."
            yield dataclasses.replace(warning, mend=f"{warning.mend}\n{more}")
        elif shown[warning.cause] <= _ALIKE_SHOWN:
            yield warning


COMMANDS = (import_,)

"""What the commands share."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from palisade.cli import output
from palisade.errors import PalisadeError

if TYPE_CHECKING:
    from palisade.services import Services

GC_THRESHOLDS = gc.get_threshold()
"""Python's own, which a command that runs for months must put back."""

file_argument = click.argument("file", type=click.Path(path_type=Path, readable=False))
json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print the result as JSON.",
    callback=lambda context, _option, value: context.meta.setdefault("json", value),
)


def gateway_names(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    """For a shell's completion."""
    with suppress(PalisadeError), open_services() as services:
        return [gateway.name for gateway in services.gateways() if gateway.name.startswith(start)]
    return []


gateway_argument = click.argument("name", metavar="GATEWAY", shell_complete=gateway_names)


@contextmanager
def explained() -> Iterator[None]:
    from palisade_db import DatabaseError

    try:
        yield
    except DatabaseError as error:
        raise PalisadeError(str(error)) from None


@contextmanager
def open_services() -> Iterator["Services"]:
    from palisade.services import Services

    def on_wait() -> None:
        output.note("Waiting for another change to finish...")

    with explained(), closing(Services.open(on_wait=on_wait)) as services:
        yield services

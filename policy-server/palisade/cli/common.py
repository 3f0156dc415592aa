"""What the commands share."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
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


@contextmanager
def open_services() -> Iterator["Services"]:
    from palisade.services import Services
    from palisade_db import DatabaseError

    def on_wait() -> None:
        output.note("Waiting for another change to finish...")

    try:
        with closing(Services.open(on_wait=on_wait)) as services:
            yield services
    except DatabaseError as error:
        raise PalisadeError(str(error)) from None

"""What the commands share."""

import gc
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import click

from palisade.cli import output
from palisade.errors import PalisadeError

if TYPE_CHECKING:
    from palisade.remote import RemoteServices
    from palisade.services import Services

AnyServices: TypeAlias = "Services | RemoteServices"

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


def gateway_names(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    """For a shell's completion."""
    with suppress(PalisadeError), open_services(context) as services:
        return [gateway.name for gateway in services.gateways() if gateway.name.startswith(start)]
    return []


gateway_argument = click.argument("name", metavar="GATEWAY", shell_complete=gateway_names)
gateways_argument = click.argument(
    "names", nargs=-1, metavar="[GATEWAY]...", shell_complete=gateway_names
)


@contextmanager
def explained() -> Iterator[None]:
    from palisade_db import DatabaseError

    try:
        yield
    except DatabaseError as error:
        raise PalisadeError(str(error)) from None


@contextmanager
def open_services(context: click.Context | None = None) -> Iterator[AnyServices]:
    """Those of the remote server, if one was named, and else those of the store."""
    given = (context or click.get_current_context()).find_root().params
    if not given.get("server"):
        with _open_store() as services:
            yield services
        return
    from palisade.remote import Connection, RemoteServices

    connection = Connection(
        given["server"],
        os.environ.get("PALISADE_TOKEN", ""),
        ca_file=given["ca_file"],
        allow_http=given["allow_http"],
        on_wait=_on_wait,
    )
    with closing(connection):
        yield RemoteServices(connection)


def open_store() -> AbstractContextManager["Services"]:
    """For a command that no server can run on its behalf."""
    refuse_remote()
    return _open_store()


def refuse_remote() -> None:
    context = click.get_current_context()
    if context.find_root().params.get("server"):
        command = context.command_path.partition(" ")[2]
        raise PalisadeError(
            f"`palisade {command}` needs the store itself, and cannot work through a server.\n"
            "Run it where the store is, without --server and PALISADE_SERVER."
        )


@contextmanager
def _open_store() -> Iterator["Services"]:
    from palisade.services import Services

    with explained(), closing(Services.open(on_wait=_on_wait)) as services:
        yield services


def _on_wait() -> None:
    output.note("Waiting for another change to finish...")

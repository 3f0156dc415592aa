"""The `palisade` command.

Results go to stdout; progress, warnings and errors go to stderr. Each command imports what it
needs when it runs, so that `--help` and `check` start quickly.
"""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from palisade.cli import (
    accounts,
    analysis,
    bench,
    certificates,
    deploy,
    gateways,
    history,
    importing,
    keys,
    language,
    operations,
    output,
    serve,
    worker,
)
from palisade.errors import PalisadeError


class _Palisade(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PalisadeError as error:
            output.failure(error, as_json=ctx.meta.get("json", False))
            ctx.exit(1)


@click.group(cls=_Palisade, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="palisade", message="palisade %(version)s")
@click.option(
    "--server",
    metavar="URL",
    envvar="PALISADE_SERVER",
    show_envvar=True,
    help="Work through this server's API, with the token in PALISADE_TOKEN.",
)
@click.option(
    "--ca-file",
    type=click.Path(path_type=Path, readable=False),
    envvar="PALISADE_CA_FILE",
    show_envvar=True,
    help="The CA of that server's certificate, in PEM.",
)
@click.option(
    "--allow-http",
    is_flag=True,
    envvar="PALISADE_ALLOW_HTTP",
    show_envvar=True,
    help="Send the token over plain HTTP, even to another machine.",
)
def main(**_remote: object) -> None:
    """One accept, drop and IPsec policy for a fleet of Linux gateways."""
    # A large policy is a million small objects with no cycles; seldom search them, and not at exit.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)


for _module in (
    accounts,
    analysis,
    bench,
    certificates,
    deploy,
    gateways,
    history,
    importing,
    keys,
    language,
    operations,
    serve,
    worker,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)

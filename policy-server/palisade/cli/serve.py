"""The command that runs the server."""

import gc

import click

from palisade.cli.common import GC_THRESHOLDS, open_services
from palisade.errors import PalisadeError, printable

_CONSOLE_PORT = 8161


@click.command()
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{_CONSOLE_PORT}",
    show_default=True,
    help="Where the console listens.",
)
def serve(listen: str) -> None:
    """Serve the console."""
    import palisade_console
    from palisade.services.gateways import parse_endpoint

    host, port = parse_endpoint(listen, _CONSOLE_PORT)
    gc.set_threshold(*GC_THRESHOLDS)  # a server does make cycles, and runs for months
    with open_services() as services:
        try:
            palisade_console.serve(services, host, port)
        except OSError as error:
            raise PalisadeError(
                f"cannot listen on {printable(listen)}: {error.strerror}.\n"
                "Choose another address with --listen."
            ) from None


COMMANDS = (serve,)

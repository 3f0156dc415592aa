"""The command that shares the work of deployments."""

import gc

import click

from palisade.cli import logs, output
from palisade.cli.common import GC_THRESHOLDS, open_store
from palisade.errors import PalisadeError


@click.command()
@logs.format_option
def worker(log_format: str) -> None:
    """Share the gateways with the other processes that use this PostgreSQL database."""
    from palisade.services.deployments import queue, workers

    gc.set_threshold(*GC_THRESHOLDS)
    logs.start(log_format)
    with open_store() as services:
        if not queue.is_possible(services.database):
            raise PalisadeError(
                "workers need PostgreSQL.\n"
                "Set PALISADE_DATABASE_URL. With SQLite, `palisade serve` does all the work."
            )
        with services.reconciler():
            workers.work(services.store, lambda: output.note("Waiting for jobs."))


COMMANDS = (worker,)

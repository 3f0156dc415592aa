"""The command that shares the work of deployments."""

import gc
import logging

import click

from palisade.cli import output
from palisade.cli.common import GC_THRESHOLDS, open_services
from palisade.errors import PalisadeError


@click.command()
def worker() -> None:
    """Share the gateways with the other processes that use this PostgreSQL database."""
    from palisade.services.deployments import queue, workers

    gc.set_threshold(*GC_THRESHOLDS)
    logging.basicConfig(format="%(asctime)s %(message)s")
    workers.log.setLevel(logging.INFO)
    with open_services() as services:
        if not queue.is_possible(services.database):
            raise PalisadeError(
                "workers need PostgreSQL.\n"
                "Set PALISADE_DATABASE_URL. With SQLite, `palisade serve` does all the work."
            )
        with services.reconciler():
            workers.work(services.store, lambda: output.note("Waiting for jobs."))


COMMANDS = (worker,)

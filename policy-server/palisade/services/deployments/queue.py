"""Procrastinate's job queue, in the store's PostgreSQL.

Jobs are disposable: the journal is what lasts. So each minor release of Procrastinate gets a schema
of its own, made by the first worker, and none is ever migrated.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import TYPE_CHECKING

from sqlalchemy import func, select, text

from palisade_db import Database, DatabaseError

if TYPE_CHECKING:
    from procrastinate import App

HEARTBEAT_SECONDS = 1.0
STALLED_SECONDS = 5.0
"""Without a heartbeat for this long, a worker is taken for dead."""


def is_possible(database: Database) -> bool:
    return database.engine.dialect.name == "postgresql"


def count_workers(database: Database) -> int:
    if not is_possible(database) or not _exists(database):
        return 0
    alive = text(
        f"SELECT count(*) FROM {_schema()}.procrastinate_workers"
        " WHERE last_heartbeat > now() - make_interval(secs => :seconds)"
    )
    with database.transaction() as session:
        return int(session.scalar(alive, {"seconds": STALLED_SECONDS}))


@contextmanager
def heartbeat(database: Database, worker_id: Callable[[], int | None]) -> Iterator[None]:
    """From a thread, since Procrastinate's own stops while a large policy is being compiled."""
    beat = text(
        f"UPDATE {_schema()}.procrastinate_workers SET last_heartbeat = now() WHERE id = :id"
    )
    stop = threading.Event()

    def keep_beating() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(DatabaseError), database.transaction() as session:
                session.execute(beat, {"id": worker_id()})

    thread = threading.Thread(target=keep_beating, name="heartbeat")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def create(database: Database) -> None:
    from procrastinate.schema import SchemaManager

    with database.lock("queue"):
        if not _exists(database):
            script = f"CREATE SCHEMA {_schema()}; SET LOCAL search_path = {_schema()};"
            with database.transaction() as session:
                options = {"no_parameters": True}
                session.connection().exec_driver_sql(
                    script + SchemaManager.get_schema(), execution_options=options
                )


def discard_others(database: Database, queue: str) -> None:
    """A job that waits in another version's queue holds up all later ones with its lock."""
    waiting = text("DELETE FROM procrastinate_jobs WHERE status = 'todo' AND queue_name <> :queue")
    with database.transaction() as session:
        session.execute(text(f"SET LOCAL search_path = {_schema()}"))  # for its triggers
        session.execute(waiting, {"queue": queue})


def app(database: Database) -> "App":
    from procrastinate import App, PsycopgConnector

    _, settings = database.engine.dialect.create_connect_args(database.engine.url)
    options = f"{settings.get('options', '')} -c search_path={_schema()}"
    settings = {**settings, "options": options}
    return App(connector=PsycopgConnector(kwargs=settings, min_size=1, max_size=4))


def _exists(database: Database) -> bool:
    with database.transaction() as session:
        return session.scalar(select(func.to_regnamespace(_schema()))) is not None


def _schema() -> str:
    major, minor, *_ = version("procrastinate").split(".")
    return f"palisade_queue_{major}_{minor}"

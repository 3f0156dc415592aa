"""Opening, migrating and locking the database."""

import fcntl
import os
import re
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    create_engine,
    event,
    exc,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy import text as sql
from sqlalchemy.orm import Session

SCHEMA = "0007"
"""The newest migration. Knowing it here spares most commands the import of Alembic."""

MIGRATIONS = Path(__file__).with_name("migrations")

# The rest of such a password would be taken for the host, which messages name.
_AT_IN_PASSWORD = re.compile(r"://[^:/]*:[^@]*@.*@")


class DatabaseError(Exception):
    """The database cannot be used. The message says why, and holds no password."""


class _Locks(threading.local):
    def __init__(self) -> None:
        self.held: list[Connection] = []


class Database:
    """A SQLite file or a PostgreSQL database, at the newest schema. Safe between threads."""

    def __init__(self, location: Path | str) -> None:
        """Open the SQLite file at a path, or the database at a URL."""
        url = _parse(location)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self._label = str(self._file or url.set(query={}).render_as_string(hide_password=True))
        self.engine = create_engine(url, hide_parameters=True, pool_pre_ping=not self._file)
        if self._file:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        self._locks = _Locks()
        self._reader = self.engine.execution_options(only_reads=True)
        with self._explained():
            if self._file:
                os.close(os.open(self._file, os.O_CREAT | os.O_RDONLY, 0o600))
            self._migrate()

    def close(self) -> None:
        self.engine.dispose()

    def transaction(self) -> AbstractContextManager[Session]:
        """A session that commits if the block ends well. Its objects stay readable afterwards."""
        return self._session(self.engine)

    def reading(self) -> AbstractContextManager[Session]:
        """A transaction that must not write. On SQLite, those do not wait for each other."""
        return self._session(self._reader)

    @contextmanager
    def _session(self, engine: Engine) -> Iterator[Session]:
        self._check_locks()
        with (
            self._explained(),
            Session(engine, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    def lock(
        self, name: str, on_wait: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Exclude every other holder of `name`, in any process. A holder's death frees it.

        So does a restart of PostgreSQL, after which the holder's thread can begin no transaction.
        """
        if self._file:
            return self._file_lock(Path(f"{self._file}.{name}.lock"), on_wait)
        return self._advisory_lock(zlib.crc32(f"palisade {name}".encode()), on_wait)

    @contextmanager
    def _file_lock(self, path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
        with self._explained():
            file = path.open("a")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _advisory_lock(self, key: int, on_wait: Callable[[], None]) -> Iterator[None]:
        with self._explained():
            connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        with connection:
            connection.detach()  # closing it must end the session, which is what frees the lock
            with self._explained():
                if not connection.scalar(select(func.pg_try_advisory_lock(key))):
                    on_wait()
                    connection.execute(select(func.pg_advisory_lock(key)))
            self._locks.held.append(connection)
            try:
                yield
            finally:
                self._locks.held.remove(connection)

    def _check_locks(self) -> None:
        for connection in self._locks.held:
            try:
                connection.execute(select(1))
            except exc.SQLAlchemyError:
                raise DatabaseError(
                    f"{self._label}: the connection broke, so another process may have taken over "
                    "this work.\nRun the command again."
                ) from None

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            if _schema_of(connection) == SCHEMA:
                return

        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with self.lock("migration"), self.engine.begin() as connection:
            found = _schema_of(connection)
            if found is not None and found not in known:
                raise DatabaseError(
                    f"{self._label}: a newer Palisade wrote this database (schema {found}; this "
                    f"version knows up to {SCHEMA}).\nUpgrade Palisade. Nothing was changed."
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exc.IntegrityError:
            raise
        except (exc.DBAPIError, OSError) as error:
            cause = error.orig if isinstance(error, exc.DBAPIError) else error.strerror
            raise DatabaseError(
                f"{self._label}: cannot use the database: {str(cause).strip()}\n"
                "Check PALISADE_DATA_DIR or PALISADE_DATABASE_URL."
            ) from error


def _parse(location: Path | str) -> URL:
    if isinstance(location, Path):
        return URL.create("sqlite", database=str(location))
    if _AT_IN_PASSWORD.search(location):
        raise DatabaseError(
            'PALISADE_DATABASE_URL has more than one "@" after the user.\n'
            'Write "%40" for each but the one before the host.'
        )
    try:
        url = make_url(location)
    except (exc.ArgumentError, ValueError):
        pass
    else:
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise DatabaseError(
        "PALISADE_DATABASE_URL does not name a PostgreSQL database.\n"
        "Write it as postgresql://USER:PASSWORD@HOST/DATABASE, or unset it to use SQLite."
    )


def _schema_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    schema: str | None = connection.scalar(sql("SELECT version_num FROM alembic_version"))
    return schema


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # the driver's own BEGIN would leave out migrations
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that turns into a writer fails at once if another is writing; this one waits.
    only_reads = connection.get_execution_options().get("only_reads")
    connection.exec_driver_sql("BEGIN" if only_reads else "BEGIN IMMEDIATE")

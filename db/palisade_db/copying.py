"""Copying a whole store from one database to another, of either kind."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Table, delete, func, insert, select

from palisade_db.database import Database
from palisade_db.models import Base

_BATCH = 100  # rows; one may hold a policy of many megabytes


@contextmanager
def snapshot(database: Database) -> Iterator[Connection]:
    """Sees every table as of one moment."""
    with database.transaction() as session:
        is_postgresql = database.engine.dialect.name == "postgresql"
        options = {"isolation_level": "REPEATABLE READ"} if is_postgresql else {}
        yield session.connection(execution_options=options)


def filled_tables(connection: Connection) -> set[str]:
    return {
        table.name
        for table in Base.metadata.sorted_tables
        if connection.scalar(select(select(table).exists()))
    }


def copy(source: Connection, target: Connection) -> int:
    """Make the target's rows equal to the source's. Returns how many there are."""
    tables = Base.metadata.sorted_tables
    for table in reversed(tables):
        target.execute(delete(table))
    total = 0
    for table in tables:
        rows = source.execute(select(table).execution_options(yield_per=_BATCH))
        for batch in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in batch])
            total += len(batch)
        if target.dialect.name == "postgresql":
            _advance_sequence(target, table)
    return total


def _advance_sequence(connection: Connection, table: Table) -> None:
    """PostgreSQL's counter knows nothing of the numbers that it did not hand out."""
    if (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(select(func.setval(sequence, func.max(column))))

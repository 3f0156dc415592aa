"""Backups. One is a SQLite database of the store's own schema, so it migrates as a store does.

It lacks the store's key, without which none of its secrets opens.
"""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from palisade.errors import PalisadeError, listing, printable
from palisade.services.audit import Audit
from palisade.services.location import Location
from palisade_db import Database, copying
from palisade_db.models import Setting
from palisade_db.models.audit import AuditEntry

_OF_A_NEW_STORE = {Setting.__tablename__, AuditEntry.__tablename__}


def back_up(audit: Audit, file: Path) -> int:
    """The file appears whole or not at all, and replaces none. Returns the number of rows."""
    label = printable(str(file))
    try:
        if os.path.lexists(file):
            raise FileExistsError
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            draft = Path(scratch, "backup")
            with (
                closing(Database(draft)) as backup,
                backup.transaction() as target,
                copying.snapshot(audit.database) as source,
            ):
                rows = copying.copy(source, target.connection())
            draft.rename(file)
    except FileExistsError:
        raise PalisadeError(f"{label} exists.\nChoose another name, or remove it.") from None
    except OSError as error:
        raise PalisadeError(
            f"{label}: cannot write the backup: {error.strerror}.\nChoose another place."
        ) from None
    audit.record("store backup", str(file))
    return rows


def restore(location: Location, file: Path, actor: str) -> int:
    """Fill an empty store in one transaction, if its key fits. Returns the number of rows."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Database(_checked_copy(file, Path(scratch)))) as backup,
        closing(location.open_database()) as database,
    ):
        location.open_vault(backup)
        with copying.snapshot(backup) as source, database.transaction() as target:
            if filled := copying.filled_tables(target.connection()) - _OF_A_NEW_STORE:
                raise PalisadeError(
                    f"this store is not empty: it has {listing(sorted(filled))}.\n"
                    "Point PALISADE_DATA_DIR or PALISADE_DATABASE_URL at a new one."
                )
            rows = copying.copy(source, target.connection())
            Audit(database, actor).record("store restore", str(file), within=target)
    return rows


def _checked_copy(file: Path, scratch: Path) -> Path:
    """Opening an old backup migrates it, so that is done to a copy."""
    copy = scratch / file.name
    try:
        shutil.copyfile(file, copy)
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("SELECT * FROM alembic_version, settings")
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except OSError as error:
        verdict = error.strerror or "it is not a plain file"
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise PalisadeError(
            f"{printable(str(file))}: cannot read this as a backup: {printable(verdict)}.\n"
            "Name a whole file that `palisade backup` wrote."
        )
    return copy

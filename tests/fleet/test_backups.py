"""`palisade backup` and `restore`, between SQLite and PostgreSQL."""

import shutil
from contextlib import closing

from sqlalchemy import select

from palisade.services import Services
from palisade_db.models import Base
from palisade_lab import postgres

from .support import FAR, LAN

WEB = {"name": "web", "service": "tcp/80", "action": "accept"}


def contents(environ):
    """Every row but the audit log's, which tells of the move."""
    with closing(Services.open(environ)) as services, services.database.transaction() as session:
        return {
            table.name: session.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
            if not table.name.startswith("audit")
        }


def test_a_store_moves_to_postgresql_and_back_and_still_deploys(palisade, site, paris, tmp_path):
    palisade("secret", "set", "branch", stdin="a secret of some length")
    palisade("apply", palisade.file([WEB]), "--yes")
    palisade("backup", tmp_path / "first")
    assert b"a secret of some length" not in (tmp_path / "first").read_bytes()
    before = contents(palisade.environ)

    with postgres.running() as server:
        palisade.environ["PALISADE_DATABASE_URL"] = server.new_database()
        palisade("restore", tmp_path / "first")
        assert contents(palisade.environ) == before
        assert "in sync" in palisade("status").stdout
        palisade("apply", palisade.file([WEB | {"service": "tcp/443"}]), "--yes")
        assert site.verdict(LAN, FAR, "tcp/80") == "dropped"
        palisade("backup", tmp_path / "second")
        del palisade.environ["PALISADE_DATABASE_URL"]

    palisade.environ["PALISADE_DATA_DIR"] = str(tmp_path / "new")
    assert "store.key: cannot read" in palisade("restore", tmp_path / "second", status=1).stderr
    shutil.copy(tmp_path / "data/store.key", tmp_path / "new")
    palisade("restore", tmp_path / "second")
    palisade("rollback", "--yes")
    assert site.verdict(LAN, FAR, "tcp/80") == "clear"
    assert "store restore" in palisade("audit").stdout


def test_nothing_is_overwritten_and_no_damaged_backup_is_read(palisade, tmp_path):
    backup = tmp_path / "backup"
    palisade("secret", "set", "branch", stdin="a secret of some length")
    palisade("backup", backup)
    whole = backup.read_bytes()
    assert backup.stat().st_mode & 0o077 == 0
    assert "exists" in palisade("backup", backup, status=1).stderr
    assert "cannot write" in palisade("backup", tmp_path / "no/where", status=1).stderr
    assert "it has secrets" in palisade("restore", backup, status=1).stderr

    palisade.environ["PALISADE_DATA_DIR"] = str(tmp_path / "other")
    palisade("gateway", "list")
    before = contents(palisade.environ)
    assert "not the key" in palisade("restore", backup, status=1).stderr
    assert backup.read_bytes() == whole
    for content in whole[: len(whole) // 2], b"", b"version: 1\n" * 100:
        backup.write_bytes(content)
        assert "cannot read this as a backup" in palisade("restore", backup, status=1).stderr
    assert contents(palisade.environ) == before

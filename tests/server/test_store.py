"""The database and its key, on SQLite and on PostgreSQL."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, select, text

from palisade.errors import PalisadeError
from palisade.rows import SECRET_COLUMN
from palisade.services import Services, keys
from palisade.services.store import Store
from palisade.services.vault import Vault
from palisade.snmp.usm import Login
from palisade_db import DatabaseError, database, models

from .support import compile_, policy, rule

LOGIN = Login("palisade", b"auth passphrase", b"priv passphrase")
FILE = policy([rule("db", "protect", "paris", "oslo")])
STRONG = FILE.policies[0].rules[0].protect.protection


def key_file(environ):
    return Path(environ["PALISADE_DATA_DIR"], "store.key")


@pytest.fixture
def store(environ):
    with closing(Services.open(environ)) as services:
        store = Store(services.database, Vault.open(services.database, key_file(environ), None))
        for name in "paris", "oslo":
            store.add_gateway(name, "127.0.0.1", 161, LOGIN.localize(f"engine {name}".encode()))
        yield store


def test_the_migrations_build_exactly_the_models(store):
    assert ScriptDirectory(str(database.MIGRATIONS)).get_current_head() == database.SCHEMA
    with store.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), models.Base.metadata) == []


def test_a_store_from_before_authors_keeps_its_revisions_and_deployed_rows(environ, tmp_path):
    url = environ.get("PALISADE_DATABASE_URL", f"sqlite:///{tmp_path}/old.db")
    engine, config = create_engine(database._parse(url)), Config()
    config.set_main_option("script_location", str(database.MIGRATIONS))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0002")
        for values in (
            "revisions VALUES (1, '2026-01-01', 'version: 1')",
            "gateways VALUES (1, 'paris', '', 161, :blob, '', '', '', :blob, :blob, NULL)",
            "deployments VALUES (1, 1, '2026-01-01', :blob, :blob)",
            "snapshots VALUES (1, :blob, :blob)",
        ):
            connection.execute(text(f"INSERT INTO {values}"), {"blob": b"stored"})
    engine.dispose()
    with closing(Services.open(environ | {"PALISADE_DATABASE_URL": url})) as services:
        assert (services.revision(1).source, services.revision(1).author) == ("version: 1", "")
        with services.database.transaction() as session:
            assert session.get(models.Deployment, 1).rows == b"stored"


def test_a_newer_schema_is_refused_and_left_as_it_is(environ, store):
    with store.database.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseError, match="a newer Palisade wrote this database"):
        Services.open(environ)
    assert list(store.gateways()) == ["oslo", "paris"]


def test_a_new_store_can_be_opened_by_many_at_once(environ):
    def gateways(_):
        with closing(Services.open(environ)) as services:
            return services.gateways()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gateways, range(4))) == [[]] * 4


def test_a_lock_holds_off_a_second_holder(environ, store):
    events = []
    waiting = threading.Event()

    def second():
        with closing(Services.open(environ)) as other, other.database.lock("x", waiting.set):
            events.append("second")

    thread = threading.Thread(target=second)
    with store.database.lock("x"):
        thread.start()
        assert waiting.wait(30)
        events.append("first")
    thread.join()
    assert events == ["first", "second"]


def test_a_holder_whose_lock_went_with_a_restart_can_do_no_more(postgresql):
    with closing(database.Database(postgresql.new_database())) as held:
        with held.lock("x"):
            postgresql.stop()
            postgresql.start()
            for _ in range(2):
                with pytest.raises(DatabaseError, match="taken over"), held.transaction():
                    pass
        with held.lock("x"), held.transaction() as session:
            assert session.scalar(select(1)) == 1


def test_the_key_is_private_and_a_lost_one_is_not_replaced(environ, store):
    file = key_file(environ)
    assert file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o644)
    with pytest.raises(PalisadeError, match="chmod 600"):
        Services.open(environ)
    key = file.read_text()
    file.unlink()
    with pytest.raises(PalisadeError, match="cannot read the key"):
        Services.open(environ)
    with pytest.raises(PalisadeError, match="not the key that the database was encrypted with"):
        Services.open(environ | {"PALISADE_STORE_KEY": base64.b64encode(bytes(32)).decode()})
    with pytest.raises(PalisadeError, match="not 32 bytes in base64"):
        Services.open(environ | {"PALISADE_STORE_KEY": "é"})
    with closing(Services.open(environ | {"PALISADE_STORE_KEY": key})) as services:
        assert len(services.gateways()) == 2
    assert not file.exists()


def tunnel_key(store, one="paris", other="oslo"):
    keyring = keys.Keys(store, store.gateways())
    secret = keyring(one, other, STRONG)
    keyring.save()
    return secret


def test_a_generated_key_lasts_until_a_gateway_is_removed(store):
    first = tunnel_key(store)
    assert len(first.value) == 32
    assert tunnel_key(store, "oslo", "paris").value == first.value
    oslo = store.gateways()["oslo"]
    store.remove_gateway(oslo)
    store.add_gateway("oslo", oslo.host, oslo.port, oslo.credentials)
    assert tunnel_key(store).value != first.value


def test_no_table_holds_a_secret_in_clear(store):
    keys.set_secret(store, "partner", b"a named secret")
    paris = store.gateways()["paris"]
    secret = tunnel_key(store)
    rows = {
        key: row | {SECRET_COLUMN: secret} if SECRET_COLUMN in row else row
        for key, row in compile_(FILE, "paris").rows.items()
    }
    store.remember_rows(paris, b"digest", rows)
    recalled = store.recall_rows(paris, b"digest")
    assert recalled == rows
    assert [row[SECRET_COLUMN].value for row in recalled.values() if SECRET_COLUMN in row] == [b""]

    with store.database.transaction() as session:
        tables = models.Base.metadata.sorted_tables
        cells = [cell for table in tables for row in session.execute(select(table)) for cell in row]
    stored = b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    assert b"partner" in stored
    credentials = paris.credentials
    for value in b"a named secret", secret.value, credentials.auth_key, credentials.priv_key:
        assert value not in stored


def test_a_sealed_value_opens_only_where_it_belongs():
    vault = Vault(bytes(32))
    sealed = vault.seal(b"value", "secret a")
    assert vault.unseal(sealed, "secret a") == b"value"
    with pytest.raises(PalisadeError, match="damaged"):
        vault.unseal(sealed, "secret b")


def test_remembered_rows_are_used_only_for_their_digest_and_only_if_whole(store):
    paris = store.gateways()["paris"]
    store.remember_rows(paris, b"one", {})
    assert (store.recall_rows(paris, b"one"), store.recall_rows(paris, b"two")) == ({}, None)
    with store.database.transaction() as session:
        session.get(models.Snapshot, paris.id).rows = b"damaged"
    assert store.recall_rows(paris, b"one") is None


@pytest.mark.parametrize(
    "url",
    ["postgresql://user:hunter2@/db?host=/nonexistent", "mysql://user:hunter2@x/y", "hunter2"],
)
def test_an_unusable_database_url_is_explained_without_its_password(tmp_path, url):
    with pytest.raises(DatabaseError, match="PALISADE_DATABASE_URL") as caught:
        Services.open({"PALISADE_DATA_DIR": str(tmp_path), "PALISADE_DATABASE_URL": url})
    assert "hunter2" not in str(caught.value)


def test_a_file_that_is_no_database_is_explained_and_kept(tmp_path):
    (tmp_path / "palisade.db").write_text("notes " * 100)
    with pytest.raises(DatabaseError, match="not a database"):
        Services.open({"PALISADE_DATA_DIR": str(tmp_path)})
    assert (tmp_path / "palisade.db").read_text() == "notes " * 100

"""Rotating the key that encrypts the store."""

import base64
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from palisade.errors import PalisadeError
from palisade.services import Login, Services, key_file, vault
from palisade_db import models

CREDENTIALS = Login("palisade", b"auth passphrase", b"priv passphrase").localize(b"engine")
OTHER_KEY = base64.b64encode(bytes(range(32))).decode()


class CrashError(Exception):
    pass


@pytest.fixture
def services(environ):
    with closing(Services.open(environ)) as services:
        services.store.add_gateway("paris", "127.0.0.1", 161, CREDENTIALS)
        services.set_secret("named", b"a secret")
        yield services


def file_of(environ):
    return Path(environ["PALISADE_DATA_DIR"], "store.key")


def sealed(services, name="named"):
    with services.database.transaction() as session:
        return session.scalar(select(models.Secret.sealed_value).filter_by(name=name))


def assert_whole(environ, *names):
    with closing(Services.open(environ)) as services:
        assert services.store.gateways()["paris"].credentials == CREDENTIALS
        for name in "named", *names:
            opened = services.store.vault.unseal(sealed(services, name), f"secret {name}")
            assert opened == b"a secret"


def test_the_former_key_opens_nothing_and_a_running_server_goes_on(environ, services):
    former = key_file.read(file_of(environ))
    fingerprint = services.store.vault.fingerprint(b"x")
    for expected in 3, 4:
        with closing(Services.open(environ)) as other:
            assert other.keys.rotate_store_key() == expected
            assert other.store.vault.fingerprint(b"x") == fingerprint
        with pytest.raises(PalisadeError):
            vault.Vault(former).unseal(sealed(services), "secret named")
        services.set_secret("unaware", b"a secret")
        assert_whole(environ, "unaware")
        assert services.store.gateways()["paris"].credentials == CREDENTIALS
    assert [path.name for path in file_of(environ).parent.glob("store*")] == ["store.key"]
    with pytest.raises(PalisadeError, match="not the key that the database was encrypted with"):
        Services.open(environ | {"PALISADE_STORE_KEY": base64.b64encode(former).decode()})


@pytest.mark.parametrize(("module", "step"), [(vault, "_rewrite"), (key_file, "adopt")])
def test_a_crash_before_or_after_the_commit_loses_nothing(
    environ, services, monkeypatch, module, step
):
    def crash(*arguments):
        raise CrashError

    former = key_file.read(file_of(environ))
    with monkeypatch.context() as patch:
        patch.setattr(module, step, crash)
        with pytest.raises(CrashError):
            services.keys.rotate_store_key()
    assert_whole(environ)
    assert (key_file.read(file_of(environ)) != former) == (step == "adopt")
    services.keys.rotate_store_key()
    assert_whole(environ)


def test_a_key_in_the_environment_is_rotated_to_a_given_one(environ, services):
    first = file_of(environ).read_text()
    file_of(environ).unlink()
    environ |= {"PALISADE_STORE_KEY": first}
    with closing(Services.open(environ)) as unaware, closing(Services.open(environ)) as other:
        for key, words in (None, "Set PALISADE_NEW"), ("?", "32 bytes"), (first, "had this key"):
            with pytest.raises(PalisadeError, match=words):
                other.keys.rotate_store_key(key)
        other.keys.rotate_store_key(OTHER_KEY)
        with pytest.raises(PalisadeError, match="Restart it with the new key"):
            unaware.store.gateways()
    assert_whole(environ | {"PALISADE_STORE_KEY": OTHER_KEY})
    assert not file_of(environ).exists()

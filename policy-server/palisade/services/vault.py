"""The store's key, which is kept apart from the database, and what is done with it.

A secret is sealed with the store's first key, which also gives fingerprints and derived keys. Once
the key has been rotated, each sealed value is wrapped again in the present one. So a rotation need
not know what the values are for, and a former key alone opens none of them.
"""

import hmac
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from palisade.errors import PalisadeError
from palisade.services import key_file
from palisade.services.audit import Audit
from palisade.services.key_file import KEY_SIZE
from palisade_db import Database
from palisade_db.models import Base, Setting

_NONCE_SIZE = 12
_ID_SIZE = 8
_SEALED = b"\x01"  # then the nonce, then AES-256-GCM
_WRAPPED = b"\x02"  # then the key's ID, the nonce, and a sealed value in AES-256-GCM
_KEY_CHECK = "key check"
_FORMER_KEYS = "former keys"


class _Key:
    def __init__(self, value: bytes) -> None:
        self.value = value
        self.check = self.derive(_KEY_CHECK).hex()
        self.header = _WRAPPED + self.derive("id")[:_ID_SIZE]
        self._cipher = AESGCM(self.derive("sealing"))

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.value, purpose.encode(), "sha256")

    def encrypt(self, header: bytes, plain: bytes, purpose: str = "") -> bytes:
        nonce = secrets.token_bytes(_NONCE_SIZE)
        return header + nonce + self._cipher.encrypt(nonce, plain, header + purpose.encode())

    def decrypt(self, header: bytes, sealed: bytes, purpose: str = "") -> bytes:
        rest = sealed.removeprefix(header)
        return self._cipher.decrypt(
            rest[:_NONCE_SIZE], rest[_NONCE_SIZE:], header + purpose.encode()
        )


class Vault:
    def __init__(self, key: bytes, former: Sequence[bytes] = (), file: Path | None = None) -> None:
        """`former` starts with the first key. `file` holds the present one, if any file does."""
        self._keys = [_Key(each) for each in (*former, key)]
        self._file = file

    @classmethod
    def open(cls, database: Database, file: Path, encoded_key: str | None) -> "Vault":
        """Use `encoded_key` if given, or else the key in `file`, which a new store creates."""
        origin = "PALISADE_STORE_KEY" if encoded_key else str(file)
        with database.lock("key"), database.transaction() as session:
            check = session.get(Setting, _KEY_CHECK)
            if encoded_key:
                key = _Key(key_file.decode(encoded_key, origin))
            else:
                _finish_rotation(file, check.value if check else "")
                key = _Key(key_file.read(file, create=check is None))
            if check is None:
                session.add(Setting(name=_KEY_CHECK, value=key.check))
            elif check.value != key.check:
                raise PalisadeError(
                    f"{origin}: this is not the key that the database was encrypted with.\n"
                    "Restore the key that belongs to it."
                )
            return cls(key.value, _former_keys(session, key), None if encoded_key else file)

    def derive(self, purpose: str) -> bytes:
        """A key that stays the same for the store's life, and tells nothing of the others."""
        return self._keys[0].derive(purpose)

    def fingerprint(self, secret: bytes) -> str:
        """Tells whether two secrets are equal. Without the store's key it confirms no guess."""
        return hmac.digest(self.derive("fingerprint"), secret, "sha256")[:16].hex()

    def seal(self, secret: bytes, purpose: str) -> bytes:
        """Encrypt `secret`. It opens only for the same `purpose`, so it cannot be moved."""
        first, present = self._keys[0], self._keys[-1]
        sealed = first.encrypt(_SEALED, secret, purpose)
        return sealed if present is first else present.encrypt(present.header, sealed)

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        with _or_damaged(purpose):
            return self._keys[0].decrypt(_SEALED, self._unwrap(sealed), purpose)

    def rotate(self, audit: Audit, encoded_key: str | None = None) -> int:
        """Put every secret under another key, in one transaction. Returns how many there are.

        A key file is replaced, by a random key unless one is given. The new file is on the disk
        before the database needs it, and the next `open` finishes what a crash interrupts.
        """
        if not (encoded_key or self._file):
            raise PalisadeError(
                "the key is in PALISADE_STORE_KEY, where Palisade cannot change it.\n"
                f"Set PALISADE_NEW_STORE_KEY to a new one: openssl rand -base64 {KEY_SIZE}"
            )
        given = encoded_key and key_file.decode(encoded_key, "PALISADE_NEW_STORE_KEY")
        new = _Key(given or secrets.token_bytes(KEY_SIZE))
        with audit.database.lock("key"):
            with audit.database.transaction() as session:
                check = session.get_one(Setting, _KEY_CHECK)
                if self._file:
                    _finish_rotation(self._file, check.value)
                present = self._key_where(lambda key: key.check == check.value)
                former = [*_former_keys(session, present), present.value]
                if new.value in former:
                    raise PalisadeError("the store has had this key before.\nMake a new one.")
                if self._file:
                    key_file.propose(self._file, new.value)
                self._keys = [_Key(each) for each in former]
                total = _rewrite(session, lambda old: new.encrypt(new.header, self._unwrap(old)))
                kept = new.encrypt(_SEALED, b"".join(former), _FORMER_KEYS)
                session.merge(Setting(name=_FORMER_KEYS, value=kept.hex()))
                check.value = new.check
                audit.record("store-key rotate", within=session)
            self._keys.append(new)
            if self._file:
                _finish_rotation(self._file, new.check)
        return total

    def _unwrap(self, sealed: bytes) -> bytes:
        if not sealed.startswith(_WRAPPED):
            return sealed
        key = self._key_where(lambda key: sealed.startswith(key.header))
        return key.decrypt(key.header, sealed)

    def _key_where(self, fits: Callable[[_Key], bool]) -> _Key:
        """Another process may have rotated the key. Until this one meets the new key, it seals
        under the former one, and that stays readable."""
        if known := next(filter(fits, self._keys), None):
            return known
        file = self._file
        for value in (key_file.proposed(file), key_file.read(file)) if file else ():
            if value and fits(key := _Key(value)):
                self._keys.append(key)
                return key
        raise PalisadeError(
            "the store's key was rotated after this process started.\nRestart it with the new key."
        )


@contextmanager
def _or_damaged(what: str) -> Iterator[None]:
    try:
        yield
    except (InvalidTag, ValueError):
        raise PalisadeError(
            f"the stored {what} is damaged.\nRestore the database from a backup."
        ) from None


def _former_keys(session: Session, present: _Key) -> list[bytes]:
    setting = session.get(Setting, _FORMER_KEYS)
    if setting is None:
        return []
    with _or_damaged("list of former keys"):
        keys = present.decrypt(_SEALED, bytes.fromhex(setting.value), _FORMER_KEYS)
    return [keys[start : start + KEY_SIZE] for start in range(0, len(keys), KEY_SIZE)]


def _rewrite(session: Session, change: Callable[[bytes], bytes]) -> int:
    """Every sealed value of every table. One that is replaced meanwhile is left as it then is."""
    total = 0
    for table in Base.metadata.sorted_tables:
        keys = list(table.primary_key)
        for column in (each for each in table.columns if each.name.startswith("sealed")):
            for *key, old in session.execute(
                select(*keys, column).where(column.is_not(None))
            ).all():
                same_row = (each == part for each, part in zip(keys, key, strict=True))
                with _or_damaged(f"value of {column}"):
                    values = {column: change(old)}
                session.execute(update(table).where(*same_row, column == old).values(values))
                total += 1
    return total


def _finish_rotation(file: Path, check: str) -> None:
    """The database says whether a rotation took place."""
    if (key := key_file.proposed(file)) and _Key(key).check == check:
        key_file.adopt(file)

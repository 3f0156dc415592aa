"""The store's key, which is kept apart from the database, and what is done with it."""

import base64
import binascii
import hmac
import os
import secrets
import tempfile
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from palisade.errors import PalisadeError
from palisade_db import Database
from palisade_db.models import Setting

_KEY_SIZE = 32
_NONCE_SIZE = 12
_FORMAT = b"\x01"  # then the nonce, then AES-256-GCM
_KEY_CHECK = "key check"


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._cipher = AESGCM(self.derive("sealing"))

    @classmethod
    def open(cls, database: Database, file: Path, encoded_key: str | None) -> "Vault":
        """Use `encoded_key` if given, or else the key in `file`, which a new store creates."""
        origin = "PALISADE_STORE_KEY" if encoded_key else str(file)
        with database.lock("key"), database.transaction() as session:
            check = session.get(Setting, _KEY_CHECK)
            vault = cls(_decode(encoded_key or _read(file, create=check is None), origin))
            expected = vault.derive(_KEY_CHECK).hex()
            if check is None:
                session.add(Setting(name=_KEY_CHECK, value=expected))
            elif check.value != expected:
                raise PalisadeError(
                    f"{origin}: this is not the key that the database was encrypted with.\n"
                    "Restore the key that belongs to it."
                )
        return vault

    def derive(self, purpose: str) -> bytes:
        """A key that stays the same for the store's life, and tells nothing of the others."""
        return hmac.digest(self._key, purpose.encode(), "sha256")

    def fingerprint(self, secret: bytes) -> str:
        """Tells whether two secrets are equal. Without the store's key it confirms no guess."""
        return hmac.digest(self.derive("fingerprint"), secret, "sha256")[:16].hex()

    def seal(self, secret: bytes, purpose: str) -> bytes:
        """Encrypt `secret`. It opens only for the same `purpose`, so it cannot be moved."""
        nonce = secrets.token_bytes(_NONCE_SIZE)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, secret, _FORMAT + purpose.encode())

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        form, nonce, rest = sealed[:1], sealed[1 : 1 + _NONCE_SIZE], sealed[1 + _NONCE_SIZE :]
        try:
            return self._cipher.decrypt(nonce, rest, form + purpose.encode())
        except (InvalidTag, ValueError):
            raise PalisadeError(
                f"the stored {purpose} is damaged.\nRestore the database from a backup."
            ) from None


def _read(file: Path, *, create: bool) -> str:
    try:
        if create and not file.exists():
            _create(file)
        if file.stat().st_mode & 0o077:
            raise PalisadeError(f"{file}: other users can reach this key.\nRun: chmod 600 {file}")
        return file.read_text(errors="replace")
    except OSError as error:
        raise PalisadeError(
            f"{file}: cannot read the key of the store's secrets: {error.strerror}.\n"
            "Restore the file, or give its content in PALISADE_STORE_KEY."
        ) from None


def _create(file: Path) -> None:
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft:  # made with mode 0600
        draft.write(base64.b64encode(secrets.token_bytes(_KEY_SIZE)) + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)


def _decode(text: str, origin: str) -> bytes:
    try:
        key = base64.b64decode(text.strip().encode(errors="replace"), validate=True)
    except binascii.Error:
        key = b""
    if len(key) != _KEY_SIZE:
        raise PalisadeError(
            f"{origin}: the key is not {_KEY_SIZE} bytes in base64.\n"
            f"Restore it. For a new store, make one with: openssl rand -base64 {_KEY_SIZE}"
        )
    return key

"""The file that holds the store's key."""

import base64
import binascii
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from palisade.errors import PalisadeError

KEY_SIZE = 32


def decode(text: str, origin: str) -> bytes:
    try:
        key = base64.b64decode(text.strip().encode(errors="replace"), validate=True)
    except binascii.Error:
        key = b""
    if len(key) != KEY_SIZE:
        raise PalisadeError(
            f"{origin}: the key is not {KEY_SIZE} bytes in base64.\n"
            f"Restore it. For a new store, make one with: openssl rand -base64 {KEY_SIZE}"
        )
    return key


def read(file: Path, *, create: bool = False) -> bytes:
    try:
        if create and not file.exists():
            _create(file, secrets.token_bytes(KEY_SIZE))
        if file.stat().st_mode & 0o077:
            raise PalisadeError(f"{file}: other users can reach this key.\nRun: chmod 600 {file}")
        return decode(file.read_text(errors="replace"), str(file))
    except OSError as error:
        raise PalisadeError(
            f"{file}: cannot read the key of the store's secrets: {error.strerror}.\n"
            "Restore the file, or give its content in PALISADE_STORE_KEY."
        ) from None


def propose(file: Path, key: bytes) -> None:
    """Put a key on the disk, beside the one in use."""
    with _or_unwritable(file):
        _successor(file).unlink(missing_ok=True)
        _create(_successor(file), key)


def proposed(file: Path) -> bytes | None:
    return read(_successor(file)) if _successor(file).exists() else None


def adopt(file: Path) -> None:
    """Put the proposed key in the place of the one in use."""
    with _or_unwritable(file):
        _sync(_successor(file).replace(file.resolve()).parent)


def _successor(file: Path) -> Path:
    """Where the file is a link to another disk, this is on that disk too."""
    return Path(f"{file.resolve()}.new")


def _create(file: Path, key: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft:  # made with mode 0600
        draft.write(base64.b64encode(key) + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)
    _sync(file.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _or_unwritable(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PalisadeError(
            f"{file}: cannot write the key of the store's secrets: {error.strerror}.\n"
            "Make its folder writable."
        ) from None

"""The names of users and tokens, and the digests under which bearers' secrets are stored."""

import hashlib
import unicodedata

from sqlalchemy import select
from sqlalchemy.orm import Session

from palisade.errors import InvalidError, MissingError, quote, suggest
from palisade_db.models.access import User

MAX_NAME_LENGTH = 64


def composed(text: str) -> str:
    """Keyboards differ in how they compose the same accented letter."""
    return unicodedata.normalize("NFC", text)


def normal_name(name: str) -> str:
    return composed(name).strip()


def is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()


def checked_name(name: str) -> str:
    name = normal_name(name)
    if not is_name(name):
        raise InvalidError(
            f"{quote(name)} cannot be a name.",
            f"Give a name of 1 to {MAX_NAME_LENGTH} printable characters.",
        )
    return name


def find_user(session: Session, name: str) -> User | None:
    name = normal_name(name)
    return session.scalar(select(User).filter_by(name=name)) if is_name(name) else None


def named_user(session: Session, name: str) -> User:
    if user := find_user(session, name):
        return user
    mend = suggest(name, session.scalars(select(User.name)), "`palisade user list` shows them all.")
    raise MissingError(f"no user is named {quote(name)}.", mend)


def digest(secret: str) -> str:
    """The secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

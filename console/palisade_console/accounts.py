"""Local accounts, and the one-time token that creates the first."""

import secrets
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import select, update

from palisade_db import Database
from palisade_db.models import User

MAX_NAME_LENGTH = 64
MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 256


class AccountError(Exception):
    """A form's value cannot be used. The message says how to mend it."""


class CredentialsError(AccountError):
    """A password or a token is wrong."""


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._hasher = PasswordHasher()
        self._setup_token = secrets.token_urlsafe(24)
        # Checked in place of a missing user's hash, so that timing does not tell who exists.
        self._decoy = self._hasher.hash(secrets.token_bytes())

    def setup_token(self) -> str | None:
        """The token that creates the first account, or None if there is an account."""
        with self._database.transaction() as session:
            return None if session.scalar(select(User.id).limit(1)) else self._setup_token

    def create_first(self, token: str, name: str, password: str) -> str:
        """Creates the administrator, and returns the name as stored."""
        with self._database.lock("users"):
            expected = self.setup_token()
            if not (expected and secrets.compare_digest(token.strip().encode(), expected.encode())):
                raise CredentialsError(
                    "That token is wrong. Copy the one that palisade serve printed when it started."
                )
            name = normal_name(name)
            if not _is_valid(name):
                raise AccountError(f"Give a name of 1 to {MAX_NAME_LENGTH} printable characters.")
            user = User(name=name, password_hash=self._new_hash(password), role="administrator")
            with self._database.transaction() as session:
                session.add(user)
        return name

    def names(self) -> list[str]:
        with self._database.transaction() as session:
            return list(session.scalars(select(User.name).order_by(User.name)))

    def set_password(self, name: str, password: str) -> None:
        change = update(User).filter_by(name=name).values(password_hash=self._new_hash(password))
        with self._database.transaction() as session:
            session.execute(change)

    def authenticate(self, name: str, password: str) -> str:
        """Returns the name as stored, or raises CredentialsError."""
        name = normal_name(name)
        try:
            self._hasher.verify(self._hash_of(name) or self._decoy, _normal(password))
        except (VerificationError, InvalidHashError):
            raise CredentialsError("That name and password do not match.") from None
        return name

    def _new_hash(self, password: str) -> str:
        password = _normal(password)
        if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
            raise AccountError(
                f"Give a password of {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters."
            )
        return self._hasher.hash(password)

    def _hash_of(self, name: str) -> str | None:
        if not _is_valid(name):
            return None
        with self._database.transaction() as session:
            return session.scalar(select(User.password_hash).where(User.name == name))


def normal_name(name: str) -> str:
    return _normal(name).strip()


def _normal(text: str) -> str:
    """Keyboards differ in how they compose the same accented letter."""
    return unicodedata.normalize("NFC", text)


def _is_valid(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()

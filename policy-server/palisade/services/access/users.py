"""Local accounts, and those of an OpenID Connect provider."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from palisade.errors import InvalidError, PalisadeError, quote
from palisade.services.access.names import checked_name, composed, find_user, named_user
from palisade.services.access.roles import TOKEN_MARK, Role
from palisade.services.audit import Audit
from palisade_db.models.access import SignIn, User

MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 256

HASHER = PasswordHasher()


class SignInError(PalisadeError):
    """Someone is not who they say, or is not let in."""


@dataclass(frozen=True)
class UserInfo:
    name: str
    role: Role
    provider: str | None  # the issuer; None for a local account
    signed_in_at: datetime | None


class Users:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._database = audit.database

    def all(self) -> list[UserInfo]:
        with self._database.transaction() as session:
            return [_info(user) for user in session.scalars(select(User).order_by(User.name))]

    def get(self, name: str) -> UserInfo:
        with self._database.transaction() as session:
            return _info(named_user(session, name))

    def exist(self) -> bool:
        with self._database.transaction() as session:
            return _any(session)

    def add(self, name: str, role: Role, password: str, *, first: bool = False) -> UserInfo:
        """With `first`, only while there is no other user."""
        user = User(name=_user_name(name), role=role, password_hash=_new_hash(password))
        with self._changing() as session:
            if first and _any(session):
                raise SignInError("the administrator was created already.\nSign in.")
            if not (role is Role.ADMINISTRATOR or _any(session)):
                raise InvalidError(
                    "the first user must be an administrator.", "Add an administrator first."
                )
            if find_user(session, user.name):
                raise InvalidError(f"{quote(user.name)} is a user already.", "Choose another name.")
            session.add(user)
            self._audit.record("user add", user.name, role, within=session)
        return _info(user)

    def set_role(self, name: str, role: Role) -> UserInfo:
        """It holds at once, for open sessions and tokens too."""
        with self._changing() as session:
            user = _local(session, name, "role", "Change their groups there.")
            if user.role != role:
                _keep_an_administrator(session, user)
                self._audit.record("user role", user.name, f"{user.role} to {role}", within=session)
                user.role = role
            return _info(user)

    def set_password(self, name: str, password: str) -> UserInfo:
        """Ends the user's sessions."""
        password_hash = _new_hash(password)
        with self._changing() as session:
            user = _local(session, name, "password", "Change it there.")
            user.password_hash = password_hash
            session.execute(delete(SignIn).filter_by(user_id=user.id))
            self._audit.record("user password", user.name, within=session)
            return _info(user)

    def remove(self, name: str) -> UserInfo:
        """Their sessions and tokens go with them."""
        with self._changing() as session:
            user = named_user(session, name)
            _keep_an_administrator(session, user)
            session.delete(user)
            self._audit.record("user remove", user.name, within=session)
            return _info(user)

    def authenticate(self, name: str, password: str) -> UserInfo:
        with self._database.transaction() as session:
            user = find_user(session, name)
        matches = _matches(user.password_hash if user else None, password)
        if not (user and matches):
            raise SignInError("that name and password do not match.")
        return _info(user)

    def admit(self, issuer: str, subject: str, name: str, role: Role | None) -> UserInfo:
        """The account of someone whom a provider vouches for, with the role that it gives them now.

        The subject identifies them. A name never does, since they may be free to choose theirs.
        One who has lost every role loses the account, and so its sessions and tokens.
        """
        with self._changing() as session:
            user = session.scalar(select(User).filter_by(issuer=issuer, subject=subject))
            if role is not None:
                user = user or self._add_outsider(session, issuer, subject, name, role)
                if user.role != role:
                    change = f"{user.role} to {role}"
                    self._audit.record("user role", user.name, change, within=session)
                    user.role = role
                return _info(user)
            if user:
                session.delete(user)
                self._audit.record("user remove", user.name, "no role is left", within=session)
        raise SignInError(
            f"{quote(name)} has no role in Palisade.\nAsk to be put in one of its groups."
        )

    def _add_outsider(
        self, session: Session, issuer: str, subject: str, name: str, role: Role
    ) -> User:
        name = _user_name(name)
        if find_user(session, name):
            raise SignInError(
                f"another account is named {quote(name)}.\nAsk an administrator to remove it."
            )
        user = User(name=name, role=role, issuer=issuer, subject=subject)
        session.add(user)
        self._audit.record("user add", name, f"{role}, from {issuer}", within=session)
        return user

    @contextmanager
    def _changing(self) -> Iterator[Session]:
        with self._database.lock("users"), self._database.transaction() as session:
            yield session


def _user_name(name: str) -> str:
    if TOKEN_MARK in name:
        raise InvalidError(
            f"{quote(name)} would pass for a token.", f"Give a name without {quote(TOKEN_MARK)}."
        )
    return checked_name(name)


def _info(user: User) -> UserInfo:
    return UserInfo(user.name, Role(user.role), user.issuer, user.signed_in_at)


def _any(session: Session) -> bool:
    return session.scalar(select(User.id).limit(1)) is not None


def _local(session: Session, name: str, what: str, mend: str) -> User:
    user = named_user(session, name)
    if user.issuer:
        raise InvalidError(f"the {what} of {quote(user.name)} comes from {user.issuer}.", mend)
    return user


def _keep_an_administrator(session: Session, leaving: User) -> None:
    """A local one, who can sign in while the provider is down."""
    local = select(User.id).filter_by(role=Role.ADMINISTRATOR, issuer=None)
    if list(session.scalars(local)) == [leaving.id]:
        raise InvalidError(
            f"{quote(leaving.name)} is the only administrator with a password.",
            "Make another first.",
        )


def _new_hash(password: str) -> str:
    password = composed(password)
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InvalidError(
            f"that password is too {'short' if len(password) < MIN_PASSWORD_LENGTH else 'long'}.",
            f"Give a password of {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters.",
        )
    return HASHER.hash(password)


def _matches(password_hash: str | None, password: str) -> bool:
    try:
        return HASHER.verify(password_hash or _decoy(), composed(password))
    except (VerificationError, InvalidHashError):
        return False


@cache
def _decoy() -> str:
    """Checked in place of a missing user's hash, so that timing does not tell who exists."""
    return HASHER.hash(secrets.token_bytes())

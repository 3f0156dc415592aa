"""Tokens for the API. Each belongs to a user, and can never do more than that user."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import select

from palisade.errors import InvalidError, MissingError, listing, quote
from palisade.services.access.names import checked_name, digest, named_user, normal_name
from palisade.services.access.roles import Identity, Role, Scope
from palisade.services.audit import Audit
from palisade_db.models.access import ApiToken, User
from palisade_db.models.base import now

DEFAULT_DAYS = 90
MAX_DAYS = 366

_PREFIX = "palisade_"  # by which a scanner can tell a leaked one
_ID_BYTES = 6
_USE_PRECISION = timedelta(minutes=1)  # so that a busy client does not cost a write each time


@dataclass(frozen=True)
class TokenInfo:
    id: str
    name: str
    owner: str
    scopes: tuple[Scope, ...]
    state: str  # active, expired or revoked
    created_at: datetime
    expires_at: datetime
    used_at: datetime | None


@dataclass(frozen=True)
class NewToken:
    token: TokenInfo
    secret: str = field(repr=False)  # only its digest is kept


class Tokens:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._database = audit.database

    def all(self, owner: str | None = None) -> list[TokenInfo]:
        """The newest first."""
        query = select(ApiToken, User.name).join(User).order_by(ApiToken.created_at.desc())
        with self._database.transaction() as session:
            if owner is not None:
                query = query.where(User.id == named_user(session, owner).id)
            return [_info(*row) for row in session.execute(query)]

    def create(
        self, owner: str, name: str, scopes: Iterable[str], days: int = DEFAULT_DAYS
    ) -> NewToken:
        name, wanted = checked_name(name), _checked_scopes(scopes)
        if not 1 <= days <= MAX_DAYS:
            raise InvalidError("a token cannot last that long.", f"Give 1 to {MAX_DAYS} days.")
        public = secrets.token_hex(_ID_BYTES)
        secret = f"{_PREFIX}{public}_{secrets.token_urlsafe(32)}"
        with self._database.transaction() as session:
            user = named_user(session, owner)
            if beyond := [scope for scope in wanted if not Role(user.role).covers(scope.role)]:
                raise InvalidError(
                    f"the role of {quote(user.name)} does not allow {listing(beyond)}.",
                    "Choose fewer scopes.",
                )
            token = ApiToken(
                id=public,
                digest=digest(secret),
                user_id=user.id,
                name=name,
                scopes=" ".join(wanted),
                created_at=now(),
                expires_at=now() + timedelta(days=days),
            )
            session.add(token)
            detail = f"{public} of {user.name}: {token.scopes}"
            self._audit.record("token create", name, detail, within=session)
        return NewToken(_info(token, user.name), secret)

    def derive(
        self, bearer: Identity, owner: str, name: str, scopes: Iterable[str], days: int
    ) -> NewToken:
        """One token makes another: never a wider one, nor one that passes for a second person."""
        wanted = _checked_scopes(scopes)
        if normal_name(owner) != bearer.name:
            raise InvalidError(
                f"a token of {quote(bearer.name)} cannot make one for {quote(owner)}.",
                "Have them make it in the console, or make it on the server.",
            )
        if beyond := [scope for scope in wanted if scope not in bearer.scopes]:
            raise InvalidError(
                f"this token lacks {listing(beyond)}, and cannot make a wider one.",
                "Choose fewer scopes, or make it in the console.",
            )
        return self.create(owner, name, wanted, days)

    def revoke(self, token_id: str, owner: str | None = None) -> TokenInfo:
        """With `owner`, only a token of theirs."""
        query = select(ApiToken, User.name).join(User).where(ApiToken.id == token_id)
        with self._database.transaction() as session:
            found = session.execute(query).first() if token_id.isprintable() else None
            if found is None or owner not in (None, found.name):
                raise MissingError(
                    f"no token has the ID {quote(token_id)}.",
                    "`palisade token list` shows them all.",
                )
            token, name = found
            if token.revoked_at is None:
                token.revoked_at = now()
                detail = f"{token.id} of {name}"
                self._audit.record("token revoke", token.name, detail, within=session)
            return _info(token, name)

    def identify(self, secret: str) -> Identity | None:
        """Who bears the token, if it is active."""
        query = select(ApiToken, User).join(User).where(ApiToken.digest == digest(secret))
        with self._database.transaction() as session:
            found = session.execute(query).first()
            if found is None or _state(found.ApiToken) != "active":
                return None
            token, user = found
            if token.used_at is None or now() - token.used_at > _USE_PRECISION:
                token.used_at = now()
        role = Role(user.role)
        allowed = tuple(scope for scope in _scopes(token) if role.covers(scope.role))
        return Identity(user.name, role, allowed, token.name)


def _checked_scopes(words: Iterable[str]) -> list[Scope]:
    given, mend = set(words), f"Choose from {listing(Scope)}."
    if unknown := given - set(Scope):
        raise InvalidError(f"{quote(min(unknown))} is not a scope.", mend)
    if not given:
        raise InvalidError("a token needs a scope.", mend)
    return [scope for scope in Scope if scope in given]


def _scopes(token: ApiToken) -> tuple[Scope, ...]:
    return tuple(map(Scope, token.scopes.split()))


def _state(token: ApiToken) -> str:
    if token.revoked_at:
        return "revoked"
    return "active" if token.expires_at > now() else "expired"


def _info(token: ApiToken, owner: str) -> TokenInfo:
    times = token.created_at, token.expires_at, token.used_at
    return TokenInfo(token.id, token.name, owner, _scopes(token), _state(token), *times)

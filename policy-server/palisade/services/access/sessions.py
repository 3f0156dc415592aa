"""Who is signed in. The record is the server's, so a copied cookie dies with the sign-out."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, select

from palisade.errors import count, printable
from palisade.services.access.names import digest, named_user
from palisade.services.access.roles import Identity, Role
from palisade.services.audit import Audit
from palisade_db.models.access import SignIn, User
from palisade_db.models.base import now

LIFETIME = timedelta(hours=12)
_MAX_CLIENT_LENGTH = 200


@dataclass(frozen=True)
class SessionInfo:
    address: str
    client: str  # as the browser names itself
    opened_at: datetime
    expires_at: datetime
    current: bool


class Sessions:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._database = audit.database

    def open(self, name: str, address: str = "", client: str = "") -> str:
        """Returns the key to keep in the user's cookie."""
        key = secrets.token_urlsafe(32)
        with self._database.transaction() as session:
            session.execute(delete(SignIn).where(SignIn.expires_at <= now()))
            user = named_user(session, name)
            user.signed_in_at = now()
            session.add(
                SignIn(
                    digest=digest(key),
                    user_id=user.id,
                    address=printable(address),
                    client=printable(client[:_MAX_CLIENT_LENGTH]),
                    expires_at=now() + LIFETIME,
                )
            )
            self._audit.record("session open", user.name, f"from {address}", within=session)
        return key

    def identify(self, key: str) -> Identity | None:
        query = (
            select(User.name, User.role)
            .join(SignIn)
            .where(SignIn.digest == digest(key), SignIn.expires_at > now())
        )
        with self._database.reading() as session:
            found = session.execute(query).first()
        return Identity(found.name, Role(found.role)) if found else None

    def of(self, name: str, current: str = "") -> list[SessionInfo]:
        """The user's open sessions, the newest first. `current` is the key of the asker's own."""
        query = select(SignIn).where(SignIn.expires_at > now()).order_by(SignIn.opened_at.desc())
        own = digest(current)
        with self._database.transaction() as session:
            return [
                SessionInfo(
                    row.address, row.client, row.opened_at, row.expires_at, row.digest == own
                )
                for row in session.scalars(query.filter_by(user_id=named_user(session, name).id))
            ]

    def close(self, key: str) -> None:
        with self._database.transaction() as session:
            session.execute(delete(SignIn).filter_by(digest=digest(key)))

    def close_all(self, name: str, but: str = "") -> int:
        """Ends the user's sessions, but for the one with that key. Returns how many."""
        with self._database.transaction() as session:
            user = named_user(session, name)
            others = delete(SignIn).where(SignIn.user_id == user.id, SignIn.digest != digest(but))
            ended = len(session.scalars(others.returning(SignIn.digest)).all())
            self._audit.record("session close", user.name, count(ended, "session"), within=session)
        return ended

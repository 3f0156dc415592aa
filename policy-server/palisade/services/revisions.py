"""Policy files as they were applied. A revision is never changed or removed."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from palisade.errors import ConflictError, InvalidError, MissingError, printable
from palisade.policy import reader
from palisade.policy.model import PolicyFile
from palisade.services.reports import Revision, RevisionInfo
from palisade_db import Database, models

_MAX_MESSAGE = 1000
_SUMMARY = (
    models.Revision.number,
    models.Revision.created_at,
    models.Revision.author,
    models.Revision.message,
)


def every(database: Database) -> list[RevisionInfo]:
    query = select(*_SUMMARY).order_by(models.Revision.number.desc())
    with database.transaction() as session:
        return [RevisionInfo(*row) for row in session.execute(query)]


def latest(database: Database) -> int:
    """0 if there is none."""
    with database.transaction() as session:
        return latest_in(session)


def latest_in(session: Session) -> int:
    return session.scalar(select(func.max(models.Revision.number))) or 0


def get(database: Database, number: int) -> Revision:
    query = select(*_SUMMARY, models.Revision.source).filter_by(number=number)
    with database.transaction() as session:
        if not 0 < number <= latest_in(session):
            raise MissingError(f"there is no revision {number}.", "`palisade history` lists them.")
        return Revision(*session.execute(query).one())


def policy(database: Database, number: int) -> PolicyFile:
    return reader.parse(get(database, number).source.encode(), f"revision {number}")


def is_earlier(database: Database, source: str) -> bool:
    """Whether the text is a revision's, and not the latest's."""
    query = select(func.max(models.Revision.number)).filter_by(source=source)
    with database.transaction() as session:
        return session.scalar(query) not in (None, latest_in(session))


def store(session: Session, source: str, author: str, message: str, based_on: int | None) -> int:
    """Add a revision, unless the latest has the same text, and return its number."""
    if len(message) > _MAX_MESSAGE:
        raise InvalidError("the message is too long.", f"Use at most {_MAX_MESSAGE:,} characters.")
    number = latest_in(session)
    if based_on not in (None, number):
        raise ConflictError(
            f"revision {number} was stored after this change was planned, and would be undone.",
            "See it with `palisade history`, and plan again.",
        )
    if source != session.scalar(select(models.Revision.source).filter_by(number=number)):
        number += 1
        author, message = printable(author), printable(" ".join(message.split()))
        session.add(models.Revision(number=number, source=source, author=author, message=message))
        session.flush()
    return number

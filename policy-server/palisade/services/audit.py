"""Who did what, and when."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import event, func, or_, select
from sqlalchemy.orm import Session

from palisade.errors import printable
from palisade_db import Database
from palisade_db.models.audit import AuditEntry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    at: datetime
    actor: str
    action: str  # a noun and a verb, such as "gateway add"
    subject: str
    detail: str


@dataclass(frozen=True)
class Audit:
    """The log, as one actor writes to it. No secret may be given to it."""

    database: Database
    actor: str

    def record(
        self, action: str, subject: str = "", detail: str = "", *, within: Session | None = None
    ) -> None:
        """An entry made `within` a transaction stands or falls with the deed itself."""
        entry = AuditEntry(
            actor=printable(self.actor),
            action=action,
            subject=printable(subject),
            detail=printable(detail),
        )
        facts = {name: getattr(entry, name) for name in ("actor", "action", "subject", "detail")}
        with nullcontext(within) if within else self.database.transaction() as session:
            session.add(entry)
            event.listen(
                session, "after_commit", lambda _: log.info(action, extra={"facts": facts})
            )

    def search(self, text: str = "", *, skip: int = 0, limit: int = 100) -> tuple[list[Entry], int]:
        """Entries that hold every word of `text`, the newest first, and how many there are."""
        columns = AuditEntry.actor, AuditEntry.action, AuditEntry.subject, AuditEntry.detail
        wanted = [
            or_(*(column.icontains(word, autoescape=True) for column in columns))
            for word in printable(text).split()
        ]
        page = select(AuditEntry.at, *columns).where(*wanted).order_by(AuditEntry.id.desc())
        with self.database.reading() as session:
            total = session.scalar(select(func.count(AuditEntry.id)).where(*wanted)) or 0
            return [Entry(*row) for row in session.execute(page.offset(skip).limit(limit))], total

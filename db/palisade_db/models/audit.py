"""The audit log."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base, UtcDateTime, now


class AuditEntry(Base):
    """Something that was done. Never changed."""

    __tablename__ = "audit_log"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]

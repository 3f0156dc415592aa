"""Policy that is being edited or reviewed."""

from datetime import datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base, UtcDateTime, now


class Draft(Base):
    """The edits that have not been deployed. There is one row while there are any."""

    __tablename__ = "drafts"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    based_on: Mapped[int]  # the revision that was edited; 0 before the first
    source: Mapped[str] = mapped_column(deferred=True)
    digest: Mapped[str]  # of the source
    authors: Mapped[list[str]] = mapped_column(JSON)
    edited_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    approver: Mapped[str | None]

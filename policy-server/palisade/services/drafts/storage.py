"""The draft in the database, and the texts that it and the revisions hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from palisade.editing.outline import EMPTY
from palisade.errors import MissingError
from palisade.services import revisions
from palisade.services.drafts.reports import DraftStatus
from palisade.services.drafts.texts import Recent, Text
from palisade_db import Database, models
from palisade_db.models.base import now
from palisade_db.models.drafts import Draft

_ONLY = 1
_APPROVAL = "deployments need approval"


@dataclass(frozen=True)
class State:
    status: DraftStatus
    text: Text
    base: Text


class Storage:
    """Several servers may share the database, so each look at the draft asks it what is current."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._drafts: Recent[Text] = Recent(1)
        self._revisions: Recent[Text] = Recent(4)

    def load(self) -> State:
        with self._database.transaction() as session:
            latest = revisions.latest_in(session)
            needs_approval = session.get(models.Setting, _APPROVAL) is not None
            row = session.get(Draft, _ONLY, with_for_update=True)
            if row and row.based_on != latest and _was_applied(session, row):
                session.execute(delete(Draft).filter_by(digest=row.digest))
                row = None
            text = self._drafts.get(row.digest, lambda: Text(row.source)) if row else None
        if row is None or text is None:
            newest = self.revision(latest)
            version = f"{latest}-{newest.digest}"
            status = DraftStatus(version, latest, latest, False, (), None, needs_approval, None)
            return State(status, newest, newest)
        status = DraftStatus(
            version=f"{row.based_on}-{text.digest}",
            based_on=row.based_on,
            latest=latest,
            edited=True,
            authors=tuple(row.authors),
            edited_at=row.edited_at,
            needs_approval=needs_approval,
            approver=row.approver,
        )
        return State(status, text, self.revision(row.based_on))

    def revision(self, number: int) -> Text:
        """Revision 0 is the empty policy that comes before the first."""
        return self._revisions.get(number, lambda: self._read_revision(number))

    def any_on_trial(self) -> bool:
        query = select(models.Deployment.gateway_id).filter_by(trial=True).limit(1)
        with self._database.transaction() as session:
            return session.scalar(query) is not None

    def save(self, session: Session, text: Text, based_on: int, authors: Iterable[str]) -> None:
        """Any approval is void from here on."""
        row = Draft(
            id=_ONLY,
            based_on=based_on,
            source=text.source,
            digest=text.digest,
            authors=list(authors),
            edited_at=now(),
            approver=None,
        )
        session.merge(row)
        self._drafts.get(text.digest, lambda: text)

    def clear(self, session: Session) -> None:
        session.execute(delete(Draft))

    def approve(self, session: Session, approver: str) -> None:
        session.execute(update(Draft).values(approver=approver))

    def require_approval(self, session: Session, required: bool) -> None:
        session.execute(delete(models.Setting).filter_by(name=_APPROVAL))
        if required:
            session.add(models.Setting(name=_APPROVAL, value="yes"))

    def _read_revision(self, number: int) -> Text:
        if number == 0:
            return Text(EMPTY)
        source = None
        if 0 < number < 2**31:
            with self._database.transaction() as session:
                source = session.scalar(select(models.Revision.source).filter_by(number=number))
        if source is None:
            raise MissingError(f"there is no revision {number}.", "The history lists them.")
        text = Text(source)
        return self._drafts.peek(text.digest) or text  # a deployed draft has been read already


def _was_applied(session: Session, draft: Draft) -> bool:
    """Whether the draft has become a revision by another way, such as export, git and `apply`."""
    revision = models.Revision
    since = revision.number > draft.based_on, revision.created_at >= draft.edited_at
    same = select(revision.number).join(Draft, Draft.source == revision.source).where(*since)
    return session.scalar(same.limit(1)) is not None

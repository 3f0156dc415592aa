"""The draft: one shared copy of the policy that is edited, reviewed, approved and deployed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from palisade import analysis
from palisade.analysis.results import Trace
from palisade.editing.recipes import Site, site_of
from palisade.errors import ConflictError, InvalidError, MissingError, quote
from palisade.policy.model import PolicyFile
from palisade.services.deployments.options import Options
from palisade.services.drafts.edits import Edits
from palisade.services.drafts.reports import Checks, Comparison, Review
from palisade.services.drafts.reviewing import Reviewer
from palisade.services.drafts.storage import State, Storage
from palisade_db import Database

if TYPE_CHECKING:
    from palisade.services import Services

PATIENCE = 0.05  # seconds; enough for a small policy to be worked out at once


class Workshop:
    """What one process keeps between requests, whoever makes them."""

    def __init__(self, database: Database) -> None:
        self.storage = Storage(database)
        self.reviewer = Reviewer()


@dataclass(frozen=True)
class Drafts(Edits):
    reviewer: Reviewer
    services: "Services"

    def read_ahead(self) -> None:
        """For a server: after its start, and after a request that may have changed the draft."""
        self.reviewer.read_ahead(self.storage.load)

    def checks(self, patience: float = PATIENCE) -> Checks | None:
        """None while they are being made, if that takes more than `patience` seconds."""
        return self.reviewer.checks(self.storage.load().text, patience)

    def review(self, patience: float = PATIENCE) -> Review:
        return self.reviewer.review(self.storage.load(), self.services.plan, patience)

    def plan_again(self) -> None:
        """Have the next review ask the gateways afresh."""
        self.reviewer.forget_plan(self.storage.load())

    def compare(self, old: int, new: int, patience: float = PATIENCE) -> Comparison:
        """Two revisions. Number 0 is the empty policy that comes before the first."""
        texts = self.storage.revision(old), self.storage.revision(new)
        return self.reviewer.compare(*texts, patience)

    def trace(
        self, source: str, destination: str, service: str, *, deployed: bool = False, **details: str
    ) -> Trace:
        """Follow a packet through the draft, or the latest revision. No gateway is asked.

        `details` are those of `analysis.packet`.
        """
        state = self.storage.load()
        file = (self.storage.revision(state.status.latest) if deployed else state.text).file()
        return analysis.trace(file, analysis.packet(file, source, destination, service, **details))

    def trace_test(self, position: int) -> Trace:
        file = self.storage.load().text.file()
        if not 1 <= position <= len(file.tests):
            raise MissingError(f"the draft has no test {position}.", "It may have been removed.")
        return analysis.trace(file, file.tests[position - 1].packet)

    def sites(self) -> list[Site]:
        """The enrolled gateways, with what is known of each, to be the ends of a tunnel."""
        outline = self.storage.load().text.outline
        hosts = self.services.store.hosts()
        return [site_of(outline, name, host) for name, host in hosts.items()]

    def require_approval(self, required: bool) -> None:
        with self._editing(), self.audit.database.transaction() as session:
            self.storage.require_approval(session, required)
            self.audit.record("approval require" if required else "approval waive", within=session)

    def approve(self, version: str) -> None:
        """The approval lasts until the draft changes."""
        with self._editing(version) as state:
            _check_current(state)
            if not state.status.edited:
                raise InvalidError("there is nothing to approve.", "Edit the policy first.")
            if self.person in state.status.authors:
                raise InvalidError(
                    f"{quote(self.person)} has edited this draft, and so cannot approve it.",
                    "Ask someone who has not.",
                )
            with self.audit.database.transaction() as session:
                self.storage.approve(session, self.person)
                self.audit.record("draft approve", version, within=session)

    def usual_options(self) -> Options:
        """A trial goes on until someone chooses to end it."""
        return Options(trial=self.storage.any_on_trial())

    def deploy(self, version: str, message: str = "", options: Options | None = None) -> int:
        """Make the draft a revision, and start to deploy it. Answers with the deployment's id."""
        with self._editing(version) as state:
            status = state.status
            _check_current(state)
            if not status.edited and not status.latest:
                raise InvalidError("there is nothing to deploy.", "Edit the policy first.")
            if status.edited and status.needs_approval and not status.approver:
                raise InvalidError(
                    "this draft has not been approved.", "Ask someone who has not edited it."
                )
            started = self.services.deployments.start(
                state.text.file(),
                message=message,
                options=options or self.usual_options(),
                based_on=status.latest,
            )
            if status.edited:
                approval = f"; approved by {status.approver}" if status.approver else ""
                detail = f"edits by {', '.join(status.authors)}{approval}"
                with self.audit.database.transaction() as session:
                    self.storage.clear(session)
                    self.audit.record("draft deploy", version, detail, within=session)
            return started

    def clear_without_review(self, file: PolicyFile, based_on: int | None) -> int | None:
        """Refuses a file that would go round the approval. Returns the `based_on` to deploy with.

        The latest revision may be deployed again, for as long as it is the latest.
        """
        status = self.storage.load().status
        if not status.needs_approval:
            return based_on
        if not status.latest or file.source != self.storage.revision(status.latest).source:
            raise InvalidError(
                "every change needs a second person's approval.",
                "Put this policy in the draft, have it approved, and deploy the draft.",
            )
        return status.latest if based_on is None else based_on

    def roll_back(self, revision: int, latest: int, message: str = "") -> int:
        """Start to deploy an earlier revision, if the newest is still `latest`.

        The draft stays, and a trial goes on.
        """
        with self._editing() as state:
            if state.status.needs_approval:
                raise InvalidError(
                    "every change needs approval, and so does a rollback.",
                    f"Restore revision {revision} into the draft, and have that approved.",
                )
            return self.services.deployments.start_rollback(
                revision, message=message, options=self.usual_options(), based_on=latest
            )


def _check_current(state: State) -> None:
    if state.status.behind:
        raise ConflictError(
            f"revision {state.status.latest} was made after this draft was begun.",
            "Bring it into the draft first, so that its changes are not undone.",
        )

"""Storing deployments, and seeing them through."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from palisade.errors import MissingError, PalisadeError, quote, suggest
from palisade.policy.model import PolicyFile
from palisade.services import revisions
from palisade.services.audit import Audit
from palisade.services.deployments import journal, queue
from palisade.services.deployments.conductor import Conductor
from palisade.services.deployments.journal import POSTPONED, UNDER_WAY, Entry, Journal
from palisade.services.deployments.options import Options
from palisade.services.deployments.planning import Planner, Progress
from palisade.services.deployments.steps import Steps
from palisade.services.reports import (
    DeploymentReport,
    DeploymentState,
    DeploymentStatus,
    GatewayChange,
    GatewayProgress,
    Phase,
)
from palisade.services.store import Store
from palisade_db import DatabaseError

log = logging.getLogger(__name__)

DEFAULTS = Options()


def quietly(gateway: str, words: str) -> None:
    pass


@dataclass(frozen=True)
class Deployments:
    store: Store
    audit: Audit
    exclusive: Callable[[], AbstractContextManager[None]]

    def get(self, number: int) -> DeploymentStatus:
        return journal.get(self.store.database, number).status

    def recent(self, limit: int = 20, skip: int = 0) -> list[DeploymentStatus]:
        """The newest first."""
        return [entry.status for entry in journal.recent(self.store.database, limit, skip)]

    def tally(self) -> dict[DeploymentState, int]:
        """How many there are in each state."""
        return journal.tally(self.store.database)

    def apply(
        self,
        file: PolicyFile,
        progress: Progress,
        message: str,
        options: Options,
        based_on: int | None,
    ) -> DeploymentReport:
        database = self.store.database
        running = journal.latest_state(database) == DeploymentState.RUNNING
        if running and revisions.is_earlier(database, file.source):
            return self._overtake(Planner(self.store, file, options), progress, message, based_on)
        with self.exclusive():
            planner = Planner(self.store, file, options)
            warnings = planner.vet()
            entry = journal.get(database, self._submit(planner, message, based_on))
            changes = self._conduct(entry, planner, list(planner.gateways), progress)
        return DeploymentReport(entry.status.revision, changes, warnings)

    def redeploy(self, progress: Progress) -> DeploymentReport:
        """The caller holds the lock that keeps other changes out."""
        database = self.store.database
        number = revisions.latest(database)
        if not number:
            return DeploymentReport(None, (), ())
        trial = any(entry.options.trial for entry in journal.recent(database, 1))
        managed = [name for name, each in self.store.gateways().items() if each.is_managed]
        file = revisions.policy(database, number)
        planner = Planner(self.store, file, Options(trial=trial), managed)
        entry = journal.get(database, self._submit(planner, "", number))
        changes = self._conduct(entry, planner, list(planner.gateways), progress)
        return DeploymentReport(entry.status.revision, changes, ())

    def start(
        self,
        file: PolicyFile,
        *,
        message: str = "",
        options: Options = DEFAULTS,
        based_on: int | None = None,
    ) -> int:
        """Store a revision, and return its deployment's number without waiting for a gateway."""
        planner = Planner(self.store, file, options)
        planner.vet()
        number = self._submit(planner, message, based_on)
        threading.Thread(target=self._resume_or_log, name="deployment", daemon=True).start()
        return number

    def start_rollback(
        self,
        number: int | None = None,
        *,
        message: str = "",
        options: Options = DEFAULTS,
        based_on: int | None = None,
    ) -> int:
        number, file = self.rollback_target(number)
        message = message or rollback_message(number)
        return self.start(file, message=message, options=options, based_on=based_on)

    def rollback_target(self, number: int | None) -> tuple[int, PolicyFile]:
        if number is None:
            number = revisions.latest(self.store.database) - 1
            if number < 1:
                raise MissingError(
                    "there is no earlier revision to go back to.",
                    "To stop enforcing on a gateway, run `palisade gateway release NAME`.",
                )
        return number, revisions.policy(self.store.database, number)

    def resume(self, returned: Sequence[str] = ()) -> None:
        """Go on with the latest deployment where it is unfinished, and at gateways that have
        `returned`. The caller holds the lock that keeps other changes out."""
        for entry in journal.recent(self.store.database, 1):
            self._take_up(entry, returned, quietly)

    def _take_up(
        self, entry: Entry, returned: Sequence[str], progress: Progress
    ) -> tuple[GatewayChange, ...]:
        if entry.status.state is DeploymentState.SUPERSEDED:
            return ()
        due = entry.names(*UNDER_WAY)
        if due:
            due += entry.names(*POSTPONED)
        elif back := [name for name in entry.names(*POSTPONED) if name in returned]:
            due = list(dict.fromkeys(back + entry.names(Phase.HELD)))
        elif entry.status.state is DeploymentState.RUNNING:
            due = entry.names(Phase.HELD)
        else:
            return ()
        try:
            file = revisions.policy(self.store.database, entry.status.revision)
            planner = Planner(self.store, file, entry.options, entry.names(*Phase))
        except PalisadeError as error:  # this version of Palisade refuses the file, say
            self._give_up(entry, due, str(error))
            return ()
        released = [name for name in due if planner.gateways[name].pending_revision is None]
        due = [name for name in due if name not in released]
        return self._conduct(entry, planner, due, progress, released)

    def _resume_or_log(self) -> None:
        try:
            with self.exclusive():
                self.resume()
        except (PalisadeError, DatabaseError) as error:
            log.error("the deployment stopped, and will be resumed: %s", error)

    def _overtake(
        self, planner: Planner, progress: Progress, message: str, based_on: int | None
    ) -> DeploymentReport:
        """A rollback must not wait while the revision that it undoes reaches every gateway.

        It is stored before the lock is free, so another process may be the one to conduct it.
        """
        warnings, number = planner.vet(), self._submit(planner, message, based_on)
        with self.exclusive():
            (latest,) = journal.recent(self.store.database, 1)
            own = self._take_up(latest, (), progress) if latest.status.id == number else ()
            status = self.get(number)
        changes = {each.name: _outcome(each) for each in status.gateways}
        changes |= {change.name: change for change in own}
        return DeploymentReport(status.revision, tuple(changes.values()), warnings)

    def _submit(self, planner: Planner, message: str, based_on: int | None) -> int:
        for name in planner.options.canaries:
            if name not in planner.gateways:
                mend = suggest(name, planner.gateways, "Name a gateway that a policy covers.")
                raise PalisadeError(f"the canary {quote(name)} is not in this deployment.\n{mend}")
        database, actor = self.store.database, self.audit.actor
        source, gateways = planner.file.source, planner.gateways.values()
        with database.lock("revision"):
            rolls_back = revisions.is_earlier(database, source)
            with database.transaction() as session:
                revision = revisions.store(session, source, actor, message, based_on)
                subject = f"revision {revision}"
                self.audit.record("deployment start", subject, message, within=session)
                if rolls_back:
                    journal.call_off(session)
                return journal.begin(session, revision, actor, planner.options, gateways)

    def _conduct(
        self,
        entry: Entry,
        planner: Planner,
        due: Sequence[str],
        progress: Progress,
        released: Sequence[str] = (),
    ) -> tuple[GatewayChange, ...]:
        ids = {name: gateway.id for name, gateway in planner.gateways.items()}
        book = Journal(self.store.database, entry.status, ids)
        for name in released:
            book.note(name, phase=Phase.FAILED, detail="it was released.\nApply again.")

        def tell(name: str, words: str) -> None:
            book.note(name, detail=words)
            progress(name, words)

        conductor = Conductor(planner, book, due, progress)
        steps = Steps(planner, tell)
        journal.cancel_errands(self.store.database)
        if queue.count_workers(self.store.database):
            from palisade.services.deployments import workers  # Procrastinate is slow to import

            workers.conduct(conductor, planner, steps, entry.status.id)
        else:
            asyncio.run(conductor.run(steps.take))
        self._close(entry, book)
        return tuple(conductor.changes.values())

    def _give_up(self, entry: Entry, due: Sequence[str], error: str) -> None:
        ids = {name: gateway.id for name, gateway in self.store.gateways().items()}
        book = Journal(self.store.database, entry.status, ids)
        for name in due:
            book.note(name, phase=Phase.FAILED, detail=error)
        self._close(entry, book)

    def _close(self, entry: Entry, book: Journal) -> None:
        tally = Counter(each.phase for each in book.gateways.values())
        detail = ", ".join(f"{number:,} {phase}" for phase, number in tally.items())
        with self.store.database.transaction() as session:
            state = book.close(session)
            subject = f"revision {entry.status.revision}"
            self.audit.record("deployment end", subject, f"{state}: {detail}", within=session)


def _outcome(gateway: GatewayProgress) -> GatewayChange:
    error = None if gateway.phase is Phase.DONE else gateway.detail
    if gateway.phase in UNDER_WAY:
        error = "a later deployment took this one's place.\nSee `palisade deployment`."
    return GatewayChange(gateway.name, error, rows=gateway.rows, phase=gateway.phase)


def rollback_message(number: int) -> str:
    return f"Roll back to revision {number}"

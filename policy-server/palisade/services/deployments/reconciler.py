"""What happens with nobody at the keyboard: resuming, catching up, mending, and renewing."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn, Self

from palisade.errors import PalisadeError
from palisade.services import fleet, snmp_keys
from palisade.services.certificates import issuing
from palisade.services.deployments import journal, renewal
from palisade.services.deployments.journal import Entry
from palisade.services.deployments.service import Deployments
from palisade.services.reports import DeploymentState, Phase
from palisade.services.store import Enrolled
from palisade.snmp.agent import Agent
from palisade_db import Database, DatabaseError, models

RESUME_SECONDS = 1.0
PATROL_SECONDS = 10.0
TEND_SECONDS = 600.0

_MEND = "mend drift"

log = logging.getLogger(__name__)


def mends_drift(database: Database) -> bool:
    with database.transaction() as session:
        setting = session.get(models.Setting, _MEND)
    return setting is not None and setting.value == "on"


def set_mending(deployments: Deployments, on: bool) -> None:
    value = "on" if on else "off"
    with deployments.store.database.transaction() as session:
        session.merge(models.Setting(name=_MEND, value=value))
        deployments.audit.record("auto-mend set", value, within=session)


class _BusyError(Exception):
    """Another process is changing the gateways."""


def _give_way() -> NoReturn:
    raise _BusyError


class Reconciler:
    """Works in a thread while it is entered. Any number may run, in any processes."""

    def __init__(self, deployments: Deployments) -> None:
        self.failing = False
        self._deployments = deployments
        self._database = deployments.store.database
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="reconciler", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """A deployment that takes longer is left to whoever resumes it."""
        self._stop.set()
        self._thread.join(RESUME_SECONDS)

    def resume(self) -> None:
        """Take up a deployment whose process has died, which freed the lock."""
        if journal.latest_state(self._database) == DeploymentState.RUNNING:
            with suppress(_BusyError), self._database.lock("deployment", _give_way):
                self._deployments.resume()

    def patrol(self) -> None:
        """Look for gateways that have returned or drifted. Only finding one takes the lock."""
        for entry in journal.recent(self._database, 1):
            if entry.status.state is DeploymentState.RUNNING:
                return
            offline = entry.names(Phase.OFFLINE)
            watched = entry.names(Phase.DONE) if mends_drift(self._database) else []
            digests = self._digests(offline + watched)
            returned = [name for name in offline if name in digests]
            if returned or self._drifted(entry, digests):
                with suppress(_BusyError), self._database.lock("deployment", _give_way):
                    self._repair(entry, returned, digests)

    def tend(self) -> None:
        """Renew the certificates that are due, and finish interrupted changes of SNMP keys."""
        store, audit = self._deployments.store, self._deployments.audit
        if any(gateway.credentials.successor for gateway in store.gateways().values()):
            with suppress(_BusyError), self._database.lock("deployment", _give_way):
                snmp_keys.settle(store, audit)
        for entry in journal.recent(self._database, 1):
            at_rest = entry.names(Phase.DONE, Phase.FAILED)
            due = [
                each
                for each in issuing.overdue(store, entry.status.revision)
                if each.name in at_rest
            ]
            if entry.status.state is DeploymentState.RUNNING:
                return
            behind = {*entry.names(Phase.FAILED, Phase.REVERTED, Phase.HALTED, Phase.HELD)}
            behind -= {each.name for each in due}
            if due or renewal.overdue(store, behind):
                with suppress(_BusyError), self._database.lock("deployment", _give_way):
                    for revision, names in renewal.overdue(store, behind).items():
                        renewal.renew(store, revision, names)
                    if due and self._reopen(entry, due):
                        self._deployments.resume()

    def _repair(self, entry: Entry, returned: Sequence[str], digests: dict[str, bytes]) -> None:
        drifted = self._drifted(entry, digests)
        if drifted and self._reopen(entry, drifted):
            for gateway in drifted:
                self._deployments.audit.record("drift mend", gateway.name)
        self._deployments.resume(returned)

    def _reopen(self, entry: Entry, gateways: Sequence[Enrolled]) -> bool:
        """Unless the deployment has moved on. The lock keeps a later one from being stored."""
        with self._database.lock("revision"):
            if unchanged := journal.recent(self._database, 1) == [entry]:
                journal.reopen(self._database, entry.status, gateways)
        return unchanged

    def _digests(self, names: Sequence[str]) -> dict[str, bytes]:
        """Of those that answer."""

        async def ask(gateway: Enrolled, agent: Agent) -> bytes | None:
            return (await agent.head()).digest

        gateways = self._deployments.store.named(names) if names else []
        digests = fleet.visit(gateways, ask, lambda gateway, error: None)
        return {name: digest for name, digest in zip(names, digests, strict=True) if digest}

    def _drifted(self, entry: Entry, digests: dict[str, bytes]) -> list[Enrolled]:
        """A released gateway has no deployed digest, and stays released."""
        names = [name for name in entry.names(Phase.DONE) if name in digests]
        gateways = self._deployments.store.named(names) if names else []
        return [each for each in gateways if each.deployed_digest not in (None, digests[each.name])]

    def _run(self) -> None:
        next_patrol = next_tending = 0.0
        while not self._stop.is_set():
            try:
                self.resume()
                if time.monotonic() >= next_patrol:
                    self.patrol()
                    next_patrol = time.monotonic() + PATROL_SECONDS
                if time.monotonic() >= next_tending:
                    self.tend()
                    next_tending = time.monotonic() + TEND_SECONDS
                self.failing = False
            except Exception as error:
                if not self.failing:
                    explained = isinstance(error, PalisadeError | DatabaseError)
                    log.error("the reconciler failed: %s", error, exc_info=not explained)
                self.failing = True
            self._stop.wait(PATROL_SECONDS if self.failing else RESUME_SECONDS)

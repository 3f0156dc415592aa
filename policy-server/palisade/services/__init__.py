"""Everything that the CLI and the console can do. They hold no logic of their own.

A family of operations is imported when it is first used, so that each command starts quickly.
"""

from __future__ import annotations

import copy
import getpass
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from palisade import analysis
from palisade.analysis.results import Trace
from palisade.policy.model import PolicyFile
from palisade.services import gateways, keys, revisions, status, tunnels
from palisade.services.audit import Audit
from palisade.services.deployments import journal
from palisade.services.deployments.options import Options
from palisade.services.deployments.planning import Planner, Progress
from palisade.services.deployments.service import DEFAULTS, Deployments, quietly
from palisade.services.location import Location
from palisade.services.reports import (
    DeploymentReport,
    GatewayInfo,
    GatewayStatus,
    Revision,
    RevisionInfo,
)
from palisade.services.store import Store
from palisade.services.vault import Vault
from palisade.snmp.usm import Login
from palisade_db import Database

if TYPE_CHECKING:
    from palisade.services.access import Access
    from palisade.services.deployments.reconciler import Reconciler
    from palisade.services.doctor import Examination
    from palisade.services.drafts import Drafts, Workshop
    from palisade.services.key_care import KeyCare
    from palisade.services.monitoring import History, Monitor
    from palisade.services.peers import Peers

__all__ = ["Login", "Options", "Services"]

T = TypeVar("T")


class Services:
    """Methods block, may be called from any thread, and raise PalisadeError or DatabaseError."""

    def __init__(
        self, database: Database, vault: Vault, on_wait: Callable[[], None] = lambda: None
    ) -> None:
        self.database = database
        self.audit = Audit(database, local_user())
        self.store = Store(database, vault)
        self._on_wait = on_wait
        # Those who act under other names share these.
        self._history = _once(self._make_history)
        self._monitor = _once(self._make_monitor)
        self._workshop = _once(self._make_workshop)

    @classmethod
    def open(
        cls, environ: Mapping[str, str] = os.environ, on_wait: Callable[[], None] = lambda: None
    ) -> Services:
        """`on_wait` is called when a change has to wait for another to finish."""
        location = Location.of(environ)
        database = location.open_database()
        try:
            return cls(database, location.open_vault(database), on_wait)
        except BaseException:
            database.close()
            raise

    def acting_as(self, actor: str, on_wait: Callable[[], None] | None = None) -> Services:
        """The same services, with another name in the audit log and on revisions."""
        services = copy.copy(self)
        services.audit = Audit(self.database, actor)
        services._on_wait = on_wait or self._on_wait
        return services

    @property
    def access(self) -> Access:
        from palisade.services.access import Access

        return Access(self.audit)

    @property
    def deployments(self) -> Deployments:
        return Deployments(self.store, self.audit, self.exclusive)

    @property
    def drafts(self) -> Drafts:
        from palisade.services.drafts import Drafts

        workshop = self._workshop()
        return Drafts(workshop.storage, self.audit, workshop.reviewer, self)

    @property
    def history(self) -> History:
        return self._history()

    @property
    def monitor(self) -> Monitor:
        return self._monitor()

    @property
    def keys(self) -> KeyCare:
        from palisade.services.key_care import KeyCare

        return KeyCare(self.store, self.audit, self.exclusive)

    @property
    def peers(self) -> Peers:
        from palisade.services.peers import Peers

        return Peers(self.database, self._workshop().storage)

    def close(self) -> None:
        self.database.close()

    def gateways(self) -> list[GatewayInfo]:
        return self.store.infos()

    def gateway(self, name: str) -> GatewayInfo:
        return self.store.named([name])[0].info

    def add_gateway(self, name: str, endpoint: str, login: Login) -> GatewayInfo:
        """Test the connection, and store the gateway only if it works."""
        with self.exclusive():
            gateways.add(self.store, name, endpoint, login)
            info = self.gateway(name)
            self.audit.record("gateway add", name, info.address)
            return info

    def release_gateway(self, name: str, progress: Progress = quietly) -> None:
        """Make the gateway pass all traffic again."""
        with self.exclusive():
            (gateway,) = self.store.named([name])
            gateways.release(self.store, gateway, partial(progress, name))
            self.audit.record("gateway release", name)

    def remove_gateway(self, name: str) -> GatewayInfo:
        """Forget the gateway, without touching it."""
        with self.exclusive():
            (gateway,) = self.store.named([name])
            keys.leave_to_far_ends(self.store, gateway)
            journal.stop_waiting_for(self.database, gateway)
            self.store.remove_gateway(gateway)
            self.audit.record("gateway remove", name)
            return gateway.info

    def set_secret(self, name: str, value: bytes) -> None:
        keys.set_secret(self.store, name, value)
        self.audit.record("secret set", name)

    def plan(
        self, file: PolicyFile, progress: Progress = quietly, *, options: Options = DEFAULTS
    ) -> DeploymentReport:
        """Changes nothing, and so waits for no other change."""
        return Planner(self.store, file, options).plan(progress)

    def apply(
        self,
        file: PolicyFile,
        progress: Progress = quietly,
        *,
        message: str = "",
        options: Options = DEFAULTS,
        based_on: int | None = None,
    ) -> DeploymentReport:
        """Store a revision and deploy it. A gateway's failure is in the report, not raised.

        It is refused if `based_on` is given, and is no longer the latest revision.
        """
        return self.deployments.apply(file, progress, message, options, based_on)

    def rollback_target(self, number: int | None = None) -> tuple[int, PolicyFile]:
        """That revision, or by default the one before the latest."""
        return self.deployments.rollback_target(number)

    def redeploy(self, progress: Progress = quietly) -> DeploymentReport:
        """Deploy the latest revision again, even if it was halted. A trial stays one."""
        with self.exclusive():
            return self.deployments.redeploy(progress)

    def deploy_keys(self, progress: Progress = quietly) -> DeploymentReport:
        """Take changed keys and certificates to the gateways, but no revision that was halted."""
        from palisade.services.deployments import key_delivery

        with self.exclusive():
            return key_delivery.deliver(self.deployments, progress)

    def reconciler(self) -> Reconciler:
        """While it is entered, it resumes deployments, catches gateways up and mends drift."""
        from palisade.services.deployments.reconciler import Reconciler

        return Reconciler(self.deployments)

    def mends_drift(self) -> bool:
        """Whether the reconciler undoes changes that were made by hand."""
        from palisade.services.deployments.reconciler import mends_drift

        return mends_drift(self.database)

    def set_mending(self, on: bool) -> None:
        from palisade.services.deployments.reconciler import set_mending

        set_mending(self.deployments, on)

    def revisions(self) -> list[RevisionInfo]:
        """The newest first."""
        return revisions.every(self.database)

    def revision(self, number: int) -> Revision:
        return revisions.get(self.database, number)

    def export(self) -> str | None:
        """The policy file of the latest revision, if there is one."""
        number = revisions.latest(self.database)
        return self.revision(number).source if number else None

    def tunnel_command(self, gateway: str, tunnel: str, command: str) -> list[str]:
        """Initiate, rekey or clear the tunnels that `tunnel` names, and return their titles."""
        titles = tunnels.command(self.store, self.store.named([gateway])[0], tunnel, command)
        self.audit.record(f"tunnel {command}", gateway, ", ".join(titles))
        return titles

    def statuses(
        self, names: Iterable[str] | None = None, *, rules: bool = True
    ) -> list[GatewayStatus]:
        """Ask the gateways, all at once. Without `rules`, their counters are not walked."""
        store = self.store
        asked = list(store.gateways().values()) if names is None else store.named(names)
        return status.statuses(store, asked, rules=rules)

    def trace(
        self,
        source: str,
        destination: str,
        service: str,
        gateway: str | None = None,
        *,
        live: bool = True,
        **details: str | None,
    ) -> Trace:
        """Follow a packet through the latest revision. With `live`, ask for the SAs on its way."""
        from palisade.services import tracing

        file = tracing.latest_policy(self)
        packet = analysis.packet(file, source, destination, service, **details)
        trace = analysis.trace(file, packet, gateway)
        return tracing.with_live_state(self, trace) if live else trace

    def examine(self, name: str) -> Examination:
        """Find what is wrong with a gateway. Changes nothing."""
        from palisade.services import doctor

        (gateway,) = self.store.named([name])
        return doctor.examine(gateway, self.store.manifest(gateway))

    def exclusive(self) -> AbstractContextManager[None]:
        """Keeps out every other change to the gateways, in any process."""
        return self.database.lock("deployment", self._on_wait)

    def _make_history(self) -> History:
        from palisade.services.monitoring import History

        return History(self.database)

    def _make_monitor(self) -> Monitor:
        from palisade.services.monitoring import Monitor

        return Monitor(self, self.history)

    def _make_workshop(self) -> Workshop:
        from palisade.services.drafts import Workshop

        return Workshop(self.database)


def _once(make: Callable[[], T]) -> Callable[[], T]:
    """`cache` alone would let two threads each make one."""
    made, lock = cache(make), threading.Lock()

    def get() -> T:
        with lock:
            return made()

    return get


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        return f"uid {os.getuid()}"

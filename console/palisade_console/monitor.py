"""Asks the gateways how they are, in the background, so that no page waits for one."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from palisade.errors import PalisadeError
from palisade.services import Services
from palisade.services.reports import AgentStatus, GatewayInfo, GatewayStatus, RuleStatus
from palisade_db import DatabaseError

PAUSE_SECONDS = 3.0
WATCH_SECONDS = 30.0  # for how long after a look at its page a gateway's counters are read
STALE_AFTER = timedelta(minutes=2)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """The latest that is known of one gateway."""

    gateway: GatewayInfo
    status: GatewayStatus | None = None
    taken_at: datetime | None = None
    rules: Sequence[RuleStatus] | None = None  # None until their counters have been read

    @property
    def current(self) -> GatewayStatus | None:
        """The status, unless it is too old to be trusted."""
        fresh = self.taken_at and datetime.now(UTC) - self.taken_at < STALE_AFTER
        return self.status if fresh else None

    @property
    def state(self) -> str:
        if self.current:
            return self.current.state
        return "unknown" if self.status else "checking"

    @property
    def agent(self) -> AgentStatus | None:
        return self.current.agent if self.current else None

    @property
    def troubled(self) -> bool:
        if not self.current:
            return self.status is not None
        tunnels = self.agent.tunnels if self.agent else ()
        return not self.current.healthy or any(
            tunnel.state in ("down", "degraded") for tunnel in tunnels
        )

    @property
    def silent(self) -> bool:
        return self.status is not None and self.status.agent is None


class Monitor:
    """Polls while it is entered. Gateways that time out, and long walks of rule counters, each have
    a poller of their own, so that neither delays the news of the rest."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._lock = threading.Lock()
        self._readings: dict[str, Reading] = {}
        self._watched_until: dict[str, float] = {}
        self._fleet = _Poller(self._poll_fleet)
        self._counters = _Poller(self._poll_counters)
        self._pollers = (self._fleet, self._counters, _Poller(self._poll_silent))
        self._list_gateways()

    def __enter__(self) -> Self:
        for poller in self._pollers:
            poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        for poller in self._pollers:
            poller.stop()

    @property
    def working(self) -> bool:
        return self._fleet.is_alive() and not self._fleet.failing

    def readings(self) -> list[Reading]:
        with self._lock:
            return list(self._readings.values())

    def watch(self, name: str) -> Reading | None:
        """The reading of one gateway. For a while, later ones will have its rules."""
        with self._lock:
            if reading := self._readings.get(name):
                self._watched_until[name] = time.monotonic() + WATCH_SECONDS
                if reading.agent and reading.rules is None:
                    self._counters.hurry()
            return reading

    def _poll_fleet(self) -> None:
        self._list_gateways()
        self._ask(lambda reading: not reading.silent)

    def _poll_silent(self) -> None:
        self._ask(lambda reading: reading.silent)

    def _poll_counters(self) -> None:
        self._ask(lambda reading: self._is_watched(reading) and not reading.silent, rules=True)

    def _is_watched(self, reading: Reading) -> bool:
        return self._watched_until.get(reading.gateway.name, 0) > time.monotonic()

    def _list_gateways(self) -> None:
        gateways = self._services.gateways()
        with self._lock:
            known = {(r.gateway.name, r.gateway.engine_id): r for r in self._readings.values()}
            self._readings = {
                gateway.name: known.get((gateway.name, gateway.engine_id)) or Reading(gateway)
                for gateway in gateways
            }

    def _ask(self, chosen: Callable[[Reading], bool], rules: bool = False) -> None:
        names = [reading.gateway.name for reading in self.readings() if chosen(reading)]
        if not names:
            return
        asked_at = datetime.now(UTC)
        statuses = self._services.statuses(names, rules=rules)
        with self._lock:
            for status in statuses:
                if reading := self._readings.get(status.gateway.name):
                    updated = self._updated(reading, status, asked_at, rules)
                    self._readings[status.gateway.name] = updated

    def _updated(self, old: Reading, status: GatewayStatus, at: datetime, rules: bool) -> Reading:
        new = old
        if old.taken_at is None or old.taken_at <= at:  # a quicker poller may have overtaken us
            keeps_rules = status.agent and status.gateway == old.gateway and self._is_watched(old)
            new = Reading(status.gateway, status, at, old.rules if keeps_rules else None)
        if rules and status.agent and status.gateway == new.gateway:
            new = replace(new, rules=status.agent.rules)
        return new


class _Poller(threading.Thread):
    """Repeats a job, and rests for at least as long as the job took."""

    def __init__(self, job: Callable[[], None]) -> None:
        super().__init__(name=job.__name__, daemon=True)
        self.failing = False
        self._job = job
        self._wake = threading.Event()
        self._stopping = False

    def hurry(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """A job in progress only reads, so nothing waits for it."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        while not self._stopping:
            began = time.monotonic()
            try:
                self._job()
                self.failing = False
            except Exception as error:
                if not self.failing:
                    explained = isinstance(error, PalisadeError | DatabaseError)
                    log.error("cannot ask the gateways: %s", error, exc_info=not explained)
                self.failing = True
            self._wake.wait(max(PAUSE_SECONDS, time.monotonic() - began))
            self._wake.clear()

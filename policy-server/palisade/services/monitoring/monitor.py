"""Asks the gateways how they are, in the background, so that no request waits for one."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Protocol, Self

from palisade.errors import PalisadeError
from palisade.services.certificates.service import CertificateInfo
from palisade.services.key_care import KeyCare
from palisade.services.monitoring import events
from palisade.services.monitoring.apart import Apart, Asker
from palisade.services.monitoring.history import History
from palisade.services.monitoring.hits import Hits, RuleKey
from palisade.services.monitoring.meter import Meter
from palisade.services.monitoring.poller import Poller
from palisade.services.monitoring.readings import Reading, Tunnel, pair_ends
from palisade.services.reports import GatewayInfo, GatewayStatus
from palisade_db.models.base import now

PAUSE_SECONDS = 3.0
WATCH_SECONDS = 30.0  # for how long after a look at its page a gateway's counters are read
STALE_AFTER = timedelta(minutes=2)

_ASKED_AT_ONCE = 100  # their answers show together
_SWEPT_AT_ONCE = 4
_SWEEP_SLOTH = 9.0  # so the sweep of all counters seldom works more than a tenth of the time
_PAUSES_BETWEEN_SAVES = 5
_PAUSES_BETWEEN_PRUNINGS = 200


class Fleet(Asker, Protocol):
    @property
    def keys(self) -> KeyCare: ...

    def gateways(self) -> list[GatewayInfo]: ...


class Monitor:
    """Polls while it is entered. Gateways that time out, and long walks of rule counters, have
    pollers of their own, so that neither delays the news of the rest."""

    def __init__(self, fleet: Fleet, history: History) -> None:
        self._fleet, self._history = fleet, history
        self._asker: Asker = fleet
        self._lock = threading.Lock()
        self._readings: dict[str, Reading] = {}
        self._watched_until: dict[str, float] = {}
        self._counted_at: dict[str, float] = {}
        self._meter, self._hits = Meter(), Hits()
        self._paired: tuple[object, list[Tunnel]] = None, []
        self._certificates: Mapping[str, CertificateInfo] = {}
        self._pollers: dict[str, Poller] = {}

    def ask_apart(self, reopen: Callable[[], Asker]) -> None:
        """Moves heavy polling to other processes, in which `reopen` opens the same store."""
        self._asker = Apart(self._fleet, reopen)

    def __enter__(self) -> Self:
        self.list_gateways()
        self._pollers = {
            "fleet": Poller(self._poll_fleet, PAUSE_SECONDS),
            "silent": Poller(self._poll_silent, PAUSE_SECONDS),
            "watched": Poller(self._poll_watched, PAUSE_SECONDS),
            "sweep": Poller(self._sweep, PAUSE_SECONDS, _SWEEP_SLOTH),
            "save": Poller(self._save, _PAUSES_BETWEEN_SAVES * PAUSE_SECONDS, _SWEEP_SLOTH),
            "prune": Poller(self._history.prune, _PAUSES_BETWEEN_PRUNINGS * PAUSE_SECONDS),
        }
        for poller in self._pollers.values():
            poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        for poller in self._pollers.values():
            poller.stop()

    @property
    def working(self) -> bool:
        fleet = self._pollers.get("fleet")
        return fleet is not None and fleet.is_alive() and not fleet.failing

    def readings(self) -> list[Reading]:
        """In the order of the gateways' names."""
        oldest = self._oldest_trusted()
        with self._lock:
            return [_trusted(reading, oldest) for reading in self._readings.values()]

    def reading(self, name: str) -> Reading | None:
        reading = self._readings.get(name)
        return reading and _trusted(reading, self._oldest_trusted())

    def watch(self, name: str) -> Reading | None:
        """The same. For a while, later readings of this gateway will have its rules."""
        if reading := self.reading(name):
            self._watched_until[name] = time.monotonic() + WATCH_SECONDS
            if reading.agent and reading.rules is None:
                self.hurry("watched")
        return reading

    def tunnels(self) -> Sequence[Tunnel]:
        """Each tunnel once, with both its ends; the troubled first."""
        readings = self.readings()
        version = [(r.gateway.name, r.taken_at, r.status is None) for r in readings]
        paired = self._paired
        if paired[0] != version:
            paired = self._paired = version, pair_ends(readings)
        return paired[1]

    def tunnels_of(self, gateway: str) -> list[Tunnel]:
        """With that gateway as the near end, unless only its peer has reported the tunnel."""
        return [
            tunnel.seen_from(gateway)
            for tunnel in self.tunnels()
            if gateway in (tunnel.near.gateway, tunnel.near.status.peer)
        ]

    def certificates(self) -> Mapping[str, CertificateInfo]:
        """Those in use, by their gateways' names."""
        return self._certificates

    def hits(self) -> Mapping[RuleKey, int]:
        """The packets that each rule has decided on all gateways. One with none is left out."""
        return self._hits.total

    def hurry(self, poller: str = "fleet") -> None:
        """Ends the rest between two rounds, as when something is known to have changed."""
        if poller in self._pollers:
            self._pollers[poller].hurry()

    def list_gateways(self) -> None:
        """Learns at once of gateways that were added or removed. It asks only the store."""
        gateways = self._fleet.gateways()
        with self._lock:
            known = {(r.gateway.name, r.gateway.engine_id): r for r in self._readings.values()}
            self._readings = {
                gateway.name: known.get((gateway.name, gateway.engine_id)) or Reading(gateway)
                for gateway in gateways
            }
            self._hits.keep_only(gateway.name for gateway in gateways if gateway.revision)

    def _poll_fleet(self) -> None:
        self.list_gateways()
        self._certificates = self._fleet.keys.certificates.in_use()
        names = self._names(lambda reading: not reading.silent)
        for first in range(0, len(names), _ASKED_AT_ONCE):
            self._ask(names[first : first + _ASKED_AT_ONCE])

    def _poll_silent(self) -> None:
        self._ask(self._names(lambda reading: reading.silent))

    def _poll_watched(self) -> None:
        watched = self._names(lambda reading: self._is_watched(reading) and not reading.silent)
        self._ask(watched, rules=True)

    def _sweep(self) -> None:
        names = self._names(lambda reading: bool(reading.agent and reading.gateway.revision))
        names.sort(key=lambda name: self._counted_at.get(name, 0))
        self._ask(names[:_SWEPT_AT_ONCE], rules=True)

    def _save(self) -> None:
        with self._lock:
            amounts = self._meter.drain()
        self._history.add_traffic(amounts)

    def _oldest_trusted(self) -> datetime:
        """A large fleet's round, and the rest after it, may outlast any fixed time."""
        took = self._pollers["fleet"].took if self._pollers else 0
        return now() - STALE_AFTER - timedelta(seconds=2 * took)

    def _names(self, chosen: Callable[[Reading], bool]) -> list[str]:
        with self._lock:
            return [name for name, reading in self._readings.items() if chosen(reading)]

    def _is_watched(self, reading: Reading) -> bool:
        return self._watched_until.get(reading.gateway.name, 0) > time.monotonic()

    def _ask(self, names: list[str], rules: bool = False) -> None:
        if not names:
            return
        asked_at = now()
        happened: list[events.Event] = []
        try:
            statuses = self._asker.statuses(names, rules=rules)
        except PalisadeError:
            self.list_gateways()
            if self._readings.keys() >= set(names):
                raise
            return  # one was removed meanwhile
        for status in statuses:
            with self._lock:
                if reading := self._readings.get(status.gateway.name):
                    happened += self._take(reading, status, asked_at)
                    happened += self._take_rules(status, asked_at) if rules else ()
        self.tunnels()  # pairs them now, so that no request has to
        self._history.add_events(happened)

    def _take(self, old: Reading, status: GatewayStatus, at: datetime) -> list[events.Event]:
        if old.taken_at and old.taken_at > at:  # a quicker poller has overtaken this one
            return []
        name = status.gateway.name
        agent = status.agent and replace(status.agent, rules=())
        if agent and old.agent and old.taken_at:
            self._meter.add(name, old.agent, agent, old.taken_at, at)
        keeps_rules = agent and status.gateway == old.gateway and self._is_watched(old)
        self._readings[name] = Reading(
            status.gateway,
            replace(status, agent=agent),
            at,
            old.rules if keeps_rules else None,
            agent or old.last_agent,
        )
        return list(events.between(old, status, at))

    def _take_rules(self, status: GatewayStatus, at: datetime) -> list[events.Event]:
        name = status.gateway.name
        reading = self._readings[name]
        self._counted_at[name] = time.monotonic()
        if not (status.agent and status.gateway == reading.gateway):
            return []
        if self._is_watched(reading):
            self._readings[name] = replace(reading, rules=status.agent.rules)
        return self._hits.take(name, status.agent.rules, at)


def _trusted(reading: Reading, oldest: datetime) -> Reading:
    if reading.taken_at and reading.taken_at < oldest:
        return replace(reading, status=None, rules=None)
    return reading

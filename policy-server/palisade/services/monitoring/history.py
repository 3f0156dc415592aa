"""Traffic and events, as the database keeps them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, delete, func, insert, or_, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite

from palisade.errors import printable
from palisade.services.monitoring.events import Event, Severity
from palisade.services.monitoring.meter import ALL_TUNNELS, Amount, Series
from palisade_db import Database
from palisade_db.models.base import now
from palisade_db.models.history import EventEntry, Traffic

EVENT_LIFETIME = timedelta(days=30)
EVENTS_PER_GATEWAY = 500

_BATCH = 500  # rows in one transaction, for which everything else on SQLite waits
_AMOUNTS = "in_octets", "out_octets", "seconds"


class Span(StrEnum):
    """Traffic is kept for each span, in steps of its own, and for no longer."""

    HOUR = "hour"
    DAY = "day"
    MONTH = "month"

    @property
    def step(self) -> int:
        return {Span.HOUR: 60, Span.DAY: 15 * 60, Span.MONTH: 6 * 3600}[self]

    def starts(self, until: datetime) -> range:
        length = {Span.HOUR: 3600, Span.DAY: 86400, Span.MONTH: 30 * 86400}[self]
        end = (int(until.timestamp()) // self.step + 1) * self.step
        return range(end - length, end, self.step)


@dataclass(frozen=True)
class Sample:
    """One step of a span."""

    at: datetime
    seconds: float  # for which the gateway was watched; 0 is a gap
    in_octets: int
    out_octets: int


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def traffic(self, gateway: str, span: Span, tunnel: str = ALL_TUNNELS) -> list[Sample]:
        """The oldest step first."""
        starts = span.starts(now())
        query = select(
            Traffic.tunnel, Traffic.start, *(getattr(Traffic, n) for n in _AMOUNTS)
        ).where(
            Traffic.gateway == gateway,
            Traffic.tunnel.in_((ALL_TUNNELS, tunnel)),
            Traffic.step == span.step,
            Traffic.start >= starts[0],
        )
        with self._database.reading() as session:
            rows = {(name, start): Amount(*rest) for name, start, *rest in session.execute(query)}

        def sample(start: int) -> Sample:
            whole, part = (rows.get((name, start), Amount()) for name in (ALL_TUNNELS, tunnel))
            at = datetime.fromtimestamp(start, UTC)
            return Sample(at, whole.seconds, part.in_octets, part.out_octets)

        return [sample(start) for start in starts]

    def events(
        self,
        text: str = "",
        *,
        gateway: str | None = None,
        ends: Collection[tuple[str, str]] = (),
        severities: Collection[Severity] = (),
        skip: int = 0,
        limit: int = 100,
    ) -> tuple[list[Event], int]:
        """The newest first, and how many match. `ends` are gateways with their tunnels' names."""
        columns = EventEntry.gateway, EventEntry.summary, EventEntry.detail
        wanted: list[ColumnElement[bool]] = [
            or_(*(column.icontains(word, autoescape=True) for column in columns))
            for word in printable(text).split()
        ]
        if gateway is not None:
            wanted.append(EventEntry.gateway == gateway)
        if ends:
            wanted.append(EventEntry.gateway.in_([name for name, _ in ends]))  # has an index
            wanted.append(tuple_(EventEntry.gateway, EventEntry.tunnel).in_(ends))
        if severities:
            wanted.append(EventEntry.severity.in_(severities))
        page = select(EventEntry).where(*wanted).order_by(EventEntry.id.desc())
        with self._database.reading() as session:
            total = session.scalar(select(func.count()).select_from(EventEntry).where(*wanted))
            return [
                _event(row) for row in session.scalars(page.offset(skip).limit(limit))
            ], total or 0

    def add_events(self, events: Iterable[Event]) -> None:
        if rows := [asdict(event) for event in events]:
            with self._database.transaction() as session:
                session.execute(insert(EventEntry), rows)

    def add_traffic(self, amounts: Mapping[Series, Amount]) -> None:
        dialect = sqlite if self._database.engine.dialect.name == "sqlite" else postgresql
        new = dialect.insert(Traffic)
        upsert = new.on_conflict_do_update(
            index_elements=Traffic.__table__.primary_key,
            set_={name: getattr(Traffic, name) + new.excluded[name] for name in _AMOUNTS},
        )
        rows = [
            {"gateway": gateway, "tunnel": tunnel, "step": step, "start": minute - minute % step}
            | vars(amount)
            for step in (span.step for span in Span)
            for (gateway, tunnel, minute), amount in amounts.items()
        ]
        for first in range(0, len(rows), _BATCH):
            with self._database.transaction() as session:
                session.connection().execute(upsert, rows[first : first + _BATCH])

    def prune(self) -> None:
        """Forgets what is older than its span or lifetime, and each gateway's surplus events."""
        crowded = (
            select(EventEntry.gateway)
            .group_by(EventEntry.gateway)
            .having(func.count() > EVENTS_PER_GATEWAY)
        )
        with self._database.transaction() as session:
            for span in Span:
                old = Traffic.step == span.step, Traffic.start < span.starts(now())[0]
                session.execute(delete(Traffic).where(*old))
            session.execute(delete(EventEntry).where(EventEntry.at < now() - EVENT_LIFETIME))
            for gateway in session.scalars(crowded).all():
                own = select(EventEntry.id).filter_by(gateway=gateway)
                surplus = own.order_by(EventEntry.id.desc()).offset(EVENTS_PER_GATEWAY)
                session.execute(delete(EventEntry).where(EventEntry.id.in_(surplus)))


def _event(row: EventEntry) -> Event:
    return Event(row.at, row.gateway, Severity(row.severity), row.summary, row.detail, row.tunnel)

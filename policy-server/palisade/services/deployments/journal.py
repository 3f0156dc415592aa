"""A deployment's progress in the database, where any process can read it or take it up."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import Select, delete, func, insert, literal, select, update
from sqlalchemy.orm import Session

from palisade.errors import MissingError, PalisadeError, printable
from palisade.services.deployments.options import Options
from palisade.services.reports import DeploymentState, DeploymentStatus, GatewayProgress, Phase
from palisade.services.store import Enrolled
from palisade_db import Database, models
from palisade_db.models.base import now
from palisade_db.models.fleet import Errand, Progress, Run

UNDER_WAY = (Phase.WAITING, Phase.STAGED, Phase.SWITCHING, Phase.CHECKING)
POSTPONED = (Phase.OFFLINE, Phase.HELD)

_FORMAT = 1  # of the options
_LATEST = select(func.max(Run.id)).scalar_subquery()
_MOST_IDS = 1 << 31


@dataclass(frozen=True)
class Entry:
    """A deployment, as much as it takes to go on with it."""

    status: DeploymentStatus
    options: Options

    def names(self, *phases: Phase) -> list[str]:
        return [each.name for each in self.status.gateways if each.phase in phases]


def begin(
    session: Session, revision: int, author: str, options: Options, gateways: Iterable[Enrolled]
) -> int:
    run = Run(
        revision=revision,
        author=printable(author),
        options=json.dumps({"format": _FORMAT, **asdict(options)}),
        state=DeploymentState.RUNNING,
    )
    session.add(run)
    session.flush()
    blank = {"run_id": run.id, "phase": Phase.WAITING, "detail": "", "wave": 0, "rows": 0}
    if rows := [blank | {"gateway_id": gateway.id} for gateway in gateways]:
        session.execute(insert(Progress), rows)
    session.execute(update(models.Gateway).values(pending_revision=None))
    _mark_pending(session, run.id, revision)
    return run.id


def reopen(database: Database, status: DeploymentStatus, gateways: Collection[Enrolled]) -> None:
    """Have the deployment visit gateways again that it had done."""
    chosen = Progress.run_id == status.id, Progress.gateway_id.in_([each.id for each in gateways])
    with database.transaction() as session:
        session.execute(update(Progress).where(*chosen).values(phase=Phase.WAITING))
        session.execute(update(Run).filter_by(id=status.id).values(state=DeploymentState.RUNNING))
        _mark_pending(session, status.id, status.revision)


def stop_waiting_for(database: Database, gateway: Enrolled) -> None:
    """Before a gateway is removed. Those that it may have held are then resumed without it."""
    latest = select(Progress.gateway_id).where(Progress.run_id == _LATEST)
    lags = latest.where(Progress.gateway_id == gateway.id, Progress.phase != Phase.DONE)
    held = latest.where(Progress.gateway_id != gateway.id, Progress.phase == Phase.HELD)
    at_rest = Run.id == _LATEST, Run.state.in_([DeploymentState.WAITING, DeploymentState.FAILED])
    with database.transaction() as session:
        if session.scalar(lags) and session.scalar(held):
            session.execute(update(Run).where(*at_rest).values(state=DeploymentState.RUNNING))


def _mark_pending(session: Session, run: int, revision: int) -> None:
    waiting = select(Progress.gateway_id).filter_by(run_id=run, phase=Phase.WAITING)
    covered = update(models.Gateway).where(models.Gateway.id.in_(waiting))
    session.execute(covered.values(pending_revision=revision))


def call_off(session: Session) -> None:
    """Have whoever conducts a deployment stop."""
    running = update(Run).filter_by(state=DeploymentState.RUNNING)
    session.execute(running.values(state=DeploymentState.SUPERSEDED))


def cancel_errands(database: Database) -> None:
    """Those of a conductor that died, or that halted while gateways were still to be staged."""
    with database.transaction() as session:
        session.execute(delete(Errand))


def get(database: Database, number: int) -> Entry:
    entries = _read(database, select(Run).filter_by(id=number)) if 0 < number < _MOST_IDS else []
    if not entries:
        raise MissingError(f"there is no deployment {number}.", "`palisade history` lists them.")
    return entries[0]


def recent(database: Database, limit: int, skip: int = 0) -> list[Entry]:
    return _read(database, select(Run).order_by(Run.id.desc()).offset(skip).limit(limit))


def tally(database: Database) -> dict[DeploymentState, int]:
    with database.transaction() as session:
        found = session.execute(select(Run.state, func.count()).group_by(Run.state))
        return {DeploymentState(state): total for state, total in found}


def latest_state(database: Database) -> str | None:
    with database.reading() as session:
        return session.scalar(select(Run.state).filter_by(id=_LATEST))


def setbacks(database: Database) -> dict[str, str]:
    """Why the latest deployment has not got through, for each gateway where that is known."""
    query = (
        select(models.Gateway.name, Progress.phase, Progress.detail)
        .join(Progress)
        .where(Progress.run_id == _LATEST, Progress.phase.not_in([*UNDER_WAY, Phase.DONE]))
    )
    with database.reading() as session:
        return {name: f"{phase.title()}: {why}" for name, phase, why in session.execute(query)}


def _read(database: Database, query: Select[Run]) -> list[Entry]:
    gateways = defaultdict(list)
    columns = Progress.phase, Progress.detail, Progress.wave, Progress.rows
    with database.reading() as session:
        runs = session.scalars(query).all()
        for number, name, phase, detail, wave, rows in session.execute(
            select(Progress.run_id, models.Gateway.name, *columns)
            .join(models.Gateway)
            .where(Progress.run_id.in_([run.id for run in runs]))
        ):
            gateways[number].append(GatewayProgress(name, Phase(phase), detail, wave, rows))
    return [_entry(run, sorted(gateways[run.id], key=lambda each: each.name)) for run in runs]


def _entry(run: Run, gateways: Sequence[GatewayProgress]) -> Entry:
    stored = json.loads(run.options)
    if stored.pop("format") > _FORMAT:
        raise PalisadeError(f"a newer Palisade began deployment {run.id}.\nUpgrade this one.")
    times, state = (run.started_at, run.finished_at), DeploymentState(run.state)
    status = DeploymentStatus(run.id, run.revision, run.author, *times, state, tuple(gateways))
    return Entry(status, Options(**stored | {"canaries": tuple(stored["canaries"])}))


class Journal:
    """Gathers news, and writes it in one transaction at each `flush`.

    News that is lost with the process does no harm: whoever resumes asks the gateways.
    """

    def __init__(self, database: Database, status: DeploymentStatus, ids: dict[str, int]) -> None:
        self.gateways = {each.name: each for each in status.gateways}
        self.is_first_pass = status.finished_at is None
        self._database, self._status, self._ids = database, status, ids
        self._changed: set[str] = set()
        self._deployed: list[dict[str, Any]] = []

    def note(self, name: str, **news: Any) -> None:
        """Takes the fields of `GatewayProgress`."""
        self.gateways[name] = replace(self.gateways[name], **news)
        self._changed.add(name)

    def record(self, name: str, **columns: Any) -> None:
        """The gateway enforces the revision. Takes the other columns of its deployment."""
        own = {"gateway_id": self._ids[name], "revision": self._status.revision}
        self._deployed.append(own | columns)

    def flush(self) -> None:
        if self._changed:
            with self._database.transaction() as session:
                self._write(session)

    def is_called_off(self) -> bool:
        with self._database.transaction() as session:
            return self._is_called_off(session)

    def close(self, session: Session) -> DeploymentState:
        self._write(session)
        phases = {each.phase for each in self.gateways.values()} - {Phase.DONE}
        state = DeploymentState.WAITING if phases else DeploymentState.DONE
        if not phases.issubset(POSTPONED):
            state = DeploymentState.FAILED
        if state is not DeploymentState.DONE and self._is_called_off(session):
            state = DeploymentState.SUPERSEDED
        number, open_states = self._status.id, [DeploymentState.RUNNING, DeploymentState.WAITING]
        session.execute(update(Run).filter_by(id=number).values(state=state, finished_at=now()))
        earlier = update(Run).where(Run.id < number, Run.state.in_(open_states))
        session.execute(earlier.values(state=DeploymentState.SUPERSEDED))
        return state

    def _is_called_off(self, session: Session) -> bool:
        state = session.scalar(select(Run.state).filter_by(id=self._status.id))
        return state == DeploymentState.SUPERSEDED

    def _write(self, session: Session) -> None:
        if progress := [
            {"run_id": self._status.id, "gateway_id": self._ids[each.name]}
            | {"phase": each.phase, "detail": each.detail, "wave": each.wave, "rows": each.rows}
            for each in map(self.gateways.__getitem__, self._changed)
        ]:
            session.execute(update(Progress), progress)
        if ids := [row["gateway_id"] for row in self._deployed]:
            session.execute(delete(models.Deployment).where(models.Deployment.gateway_id.in_(ids)))
            session.execute(insert(models.Deployment), self._deployed)
            session.execute(
                update(models.Gateway)
                .where(models.Gateway.id.in_(ids))
                .where(literal(self._status.id) == _LATEST)  # or the mark is a later one's
                .values(pending_revision=None)
            )
        self._changed, self._deployed = set(), []

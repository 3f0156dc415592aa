"""Gateways, revisions and deployments."""

from datetime import datetime

from sqlalchemy import ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base, UtcDateTime, now


class Revision(Base):
    """A policy file as it was applied. Never changed."""

    __tablename__ = "revisions"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    source: Mapped[str] = mapped_column(deferred=True)
    author: Mapped[str] = mapped_column(server_default="")
    message: Mapped[str] = mapped_column(server_default="")


class Gateway(Base):
    """An enrolled gateway, and how to reach it."""

    __tablename__ = "gateways"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    host: Mapped[str]
    port: Mapped[int]
    engine_id: Mapped[bytes] = mapped_column(unique=True)
    user_name: Mapped[str]
    auth_protocol: Mapped[str]
    priv_protocol: Mapped[str]
    sealed_auth_key: Mapped[bytes]
    sealed_priv_key: Mapped[bytes]
    sealed_next_keys: Mapped[bytes | None]  # both, while they are being changed
    # Set from the start of a deployment until it succeeds here.
    pending_revision: Mapped[int | None] = mapped_column(ForeignKey(Revision.number))


def gateway_key() -> Mapped[int]:
    return mapped_column(ForeignKey(Gateway.id, ondelete="CASCADE"), primary_key=True)


class Deployment(Base):
    """The last revision that a gateway took whole, and the gateway's digest at that moment."""

    __tablename__ = "deployments"

    gateway_id: Mapped[int] = gateway_key()
    revision: Mapped[int] = mapped_column(ForeignKey(Revision.number))
    deployed_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now, onupdate=now)
    digest: Mapped[bytes]
    manifest: Mapped[bytes] = mapped_column(deferred=True)
    rows: Mapped[bytes | None] = mapped_column(deferred=True)  # what drift is measured against
    trial: Mapped[bool] = mapped_column(server_default=false())
    engine_boots: Mapped[int] = mapped_column(server_default="0")


class Snapshot(Base):
    """Rows other than the deployed ones, held whenever the digest is this. It only saves a walk."""

    __tablename__ = "snapshots"

    gateway_id: Mapped[int] = gateway_key()
    digest: Mapped[bytes]
    rows: Mapped[bytes] = mapped_column(deferred=True)


class Run(Base):
    """One deployment of a revision to the fleet. Only the latest is ever worked on."""

    __tablename__ = "deployment_runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[int] = mapped_column(ForeignKey(Revision.number))
    author: Mapped[str]
    options: Mapped[str]  # JSON
    state: Mapped[str]
    started_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    finished_at: Mapped[datetime | None] = mapped_column(UtcDateTime)


class Progress(Base):
    """How far a run has come on one gateway."""

    __tablename__ = "deployment_progress"

    run_id: Mapped[int] = mapped_column(ForeignKey(Run.id), primary_key=True)
    gateway_id: Mapped[int] = gateway_key()
    phase: Mapped[str]
    detail: Mapped[str]
    wave: Mapped[int]
    rows: Mapped[int]


class Errand(Base):
    """The one step that a worker may take on a gateway now, and then its result."""

    __tablename__ = "deployment_errands"

    gateway_id: Mapped[int] = gateway_key()
    ticket: Mapped[str]
    result: Mapped[bytes | None]

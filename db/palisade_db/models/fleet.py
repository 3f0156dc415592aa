"""Gateways, revisions and deployments."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base, UtcDateTime, now


class Revision(Base):
    """A policy file as it was applied. Never changed."""

    __tablename__ = "revisions"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    source: Mapped[str] = mapped_column(deferred=True)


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


class Snapshot(Base):
    """The rows that a gateway holds whenever it reports `digest`. It only saves a walk."""

    __tablename__ = "snapshots"

    gateway_id: Mapped[int] = gateway_key()
    digest: Mapped[bytes]
    rows: Mapped[bytes] = mapped_column(deferred=True)

"""The tables. A column named `sealed...` holds ciphertext; its key is kept elsewhere."""

from datetime import UTC, datetime

from sqlalchemy import DateTime, Dialect, ForeignKey, MetaData, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class UtcDateTime(TypeDecorator[datetime]):
    """A moment that reads back in UTC from both databases; SQLite keeps no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _now() -> datetime:
    return datetime.now(UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )


class Setting(Base):
    """A fact about the store itself."""

    __tablename__ = "settings"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class User(Base):
    """Someone who may sign in to the console."""

    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    role: Mapped[str]


class Revision(Base):
    """A policy file as it was applied. Never changed."""

    __tablename__ = "revisions"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    created_at: Mapped[datetime] = mapped_column(UtcDateTime, default=_now)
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


def _gateway_key() -> Mapped[int]:
    return mapped_column(ForeignKey(Gateway.id, ondelete="CASCADE"), primary_key=True)


class Deployment(Base):
    """The last revision that a gateway took whole, and the gateway's digest at that moment."""

    __tablename__ = "deployments"

    gateway_id: Mapped[int] = _gateway_key()
    revision: Mapped[int] = mapped_column(ForeignKey(Revision.number))
    deployed_at: Mapped[datetime] = mapped_column(UtcDateTime, default=_now, onupdate=_now)
    digest: Mapped[bytes]
    manifest: Mapped[bytes] = mapped_column(deferred=True)


class Snapshot(Base):
    """The rows that a gateway holds whenever it reports `digest`. It only saves a walk."""

    __tablename__ = "snapshots"

    gateway_id: Mapped[int] = _gateway_key()
    digest: Mapped[bytes]
    rows: Mapped[bytes] = mapped_column(deferred=True)


class Secret(Base):
    """A secret that a policy file may name."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    sealed_value: Mapped[bytes]


class TunnelKey(Base):
    """The generated key of one tunnel. The gateway with the lower id comes first."""

    __tablename__ = "tunnel_keys"

    first_gateway_id: Mapped[int] = _gateway_key()
    second_gateway_id: Mapped[int] = _gateway_key()
    protection: Mapped[str] = mapped_column(primary_key=True)
    sealed_value: Mapped[bytes]

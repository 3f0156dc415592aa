"""Secrets, keys and certificates."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from palisade_db.models.base import Base, UtcDateTime, now
from palisade_db.models.fleet import Gateway, gateway_key


class Secret(Base):
    """A secret that a policy file may name."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    sealed_value: Mapped[bytes]


class TunnelKey(Base):
    """The generated key of one tunnel. The gateway with the lower id comes first."""

    __tablename__ = "tunnel_keys"

    first_gateway_id: Mapped[int] = gateway_key()
    second_gateway_id: Mapped[int] = gateway_key()
    protection: Mapped[str] = mapped_column(primary_key=True)
    sealed_value: Mapped[bytes]


class PeerKey(Base):
    """The generated key of a tunnel to an external peer, or to a gateway that was removed."""

    __tablename__ = "peer_keys"

    gateway_id: Mapped[int] = gateway_key()
    peer: Mapped[str] = mapped_column(primary_key=True)
    protection: Mapped[str] = mapped_column(primary_key=True)
    sealed_value: Mapped[bytes]


class Authority(Base):
    """A CA. The built-in one has a key."""

    __tablename__ = "authorities"

    id: Mapped[int] = mapped_column(primary_key=True)
    fingerprint: Mapped[str] = mapped_column(unique=True)
    chain: Mapped[bytes]  # in PEM: its certificate, and those above it
    sealed_key: Mapped[bytes | None]
    crl: Mapped[bytes | None]  # in DER


class Certificate(Base):
    """It outlives its gateway, so that it can still be revoked."""

    __tablename__ = "certificates"

    id: Mapped[int] = mapped_column(primary_key=True)
    holder: Mapped[str]
    gateway_id: Mapped[int | None] = mapped_column(ForeignKey(Gateway.id, ondelete="SET NULL"))
    authority_id: Mapped[int] = mapped_column(ForeignKey(Authority.id))
    authority: Mapped[Authority] = relationship(lazy="selectin")
    serial: Mapped[str]  # in hex
    content: Mapped[bytes]  # in DER
    key_name: Mapped[str | None]  # on the gateway; an external peer's has none
    valid_from: Mapped[datetime] = mapped_column(UtcDateTime)
    expires_at: Mapped[datetime] = mapped_column(UtcDateTime)
    added_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    revoked_at: Mapped[datetime | None] = mapped_column(UtcDateTime)


class KeyRequest(Base):
    """A request that an outside CA has yet to answer."""

    __tablename__ = "key_requests"

    gateway_id: Mapped[int] = gateway_key()
    key_name: Mapped[str]
    content: Mapped[bytes]  # in DER

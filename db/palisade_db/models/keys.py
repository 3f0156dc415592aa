"""Secrets, keys and certificates."""

from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base
from palisade_db.models.fleet import gateway_key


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

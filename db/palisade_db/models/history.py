"""What the gateways were seen to do. Rows go by name, and outlive a gateway until they age."""

from datetime import datetime

from sqlalchemy import BigInteger, Double, Index
from sqlalchemy.orm import Mapped, mapped_column

from palisade_db.models.base import Base, UtcDateTime


class Traffic(Base):
    """What one end of a tunnel carried in one step of time. The empty name is all of them."""

    __tablename__ = "traffic"
    __table_args__ = (Index("ix_traffic_age", "step", "start"),)

    gateway: Mapped[str] = mapped_column(primary_key=True)
    tunnel: Mapped[str] = mapped_column(primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)  # seconds
    start: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # seconds since 1970
    in_octets: Mapped[int] = mapped_column(BigInteger)
    out_octets: Mapped[int] = mapped_column(BigInteger)
    seconds: Mapped[float] = mapped_column(Double)  # for which the gateway was watched


class EventEntry(Base):
    __tablename__ = "events"
    __table_args__ = (Index("ix_events_gateway", "gateway", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(UtcDateTime)
    gateway: Mapped[str]
    tunnel: Mapped[str | None]
    severity: Mapped[str]
    summary: Mapped[str]
    detail: Mapped[str]

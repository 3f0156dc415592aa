"""Add the history of traffic and events."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "traffic",
        sa.Column("gateway", sa.String, primary_key=True),
        sa.Column("tunnel", sa.String, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("in_octets", sa.BigInteger, nullable=False),
        sa.Column("out_octets", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    op.create_index("ix_traffic_age", "traffic", ["step", "start"])
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("gateway", sa.String, nullable=False),
        sa.Column("tunnel", sa.String),
        *(sa.Column(name, sa.String, nullable=False) for name in ("severity", "summary", "detail")),
    )
    op.create_index("ix_events_gateway", "events", ["gateway", "id"])

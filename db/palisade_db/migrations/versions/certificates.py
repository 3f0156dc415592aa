"""Add certificates, and the rotation of keys."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("gateways", sa.Column("sealed_next_keys", sa.LargeBinary))
    op.create_table(
        "peer_keys",
        _gateway(),
        sa.Column("peer", sa.String, primary_key=True),
        sa.Column("protection", sa.String, primary_key=True),
        sa.Column("sealed_value", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "authorities",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fingerprint", sa.String, nullable=False, unique=True),
        sa.Column("chain", sa.LargeBinary, nullable=False),
        sa.Column("sealed_key", sa.LargeBinary),
        sa.Column("crl", sa.LargeBinary),
    )
    op.create_table(
        "certificates",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("holder", sa.String, nullable=False),
        sa.Column("gateway_id", sa.Integer, sa.ForeignKey("gateways.id", ondelete="SET NULL")),
        sa.Column("authority_id", sa.Integer, sa.ForeignKey("authorities.id"), nullable=False),
        sa.Column("serial", sa.String, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("key_name", sa.String),
        sa.Column("valid_from", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("added_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
    )
    op.create_table(
        "key_requests",
        _gateway(),
        sa.Column("key_name", sa.String, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


def _gateway() -> sa.Column[int]:
    key = sa.ForeignKey("gateways.id", ondelete="CASCADE")
    return sa.Column("gateway_id", sa.Integer, key, primary_key=True)

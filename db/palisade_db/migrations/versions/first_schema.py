"""Create the first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _gateway_key(name: str) -> sa.Column[int]:
    reference = sa.ForeignKey("gateways.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer, reference, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "settings",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("password_hash", sa.String, nullable=False),
        sa.Column("role", sa.String, nullable=False),
    )
    op.create_table(
        "revisions",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("source", sa.String, nullable=False),
    )
    op.create_table(
        "gateways",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("host", sa.String, nullable=False),
        sa.Column("port", sa.Integer, nullable=False),
        sa.Column("engine_id", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("user_name", sa.String, nullable=False),
        sa.Column("auth_protocol", sa.String, nullable=False),
        sa.Column("priv_protocol", sa.String, nullable=False),
        sa.Column("sealed_auth_key", sa.LargeBinary, nullable=False),
        sa.Column("sealed_priv_key", sa.LargeBinary, nullable=False),
        sa.Column("pending_revision", sa.Integer, sa.ForeignKey("revisions.number")),
    )
    op.create_table(
        "deployments",
        _gateway_key("gateway_id"),
        sa.Column("revision", sa.Integer, sa.ForeignKey("revisions.number"), nullable=False),
        sa.Column("deployed_at", sa.DateTime, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("manifest", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "snapshots",
        _gateway_key("gateway_id"),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("rows", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("sealed_value", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "tunnel_keys",
        _gateway_key("first_gateway_id"),
        _gateway_key("second_gateway_id"),
        sa.Column("protection", sa.String, primary_key=True),
        sa.Column("sealed_value", sa.LargeBinary, nullable=False),
    )

"""Add sessions, tokens and outside accounts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    with op.batch_alter_table("users") as users:
        users.alter_column("password_hash", existing_type=sa.String, nullable=True)
        users.add_column(sa.Column("issuer", sa.String))
        users.add_column(sa.Column("subject", sa.String))
        users.add_column(sa.Column("signed_in_at", sa.DateTime))
        users.create_unique_constraint("uq_users_issuer", ["issuer", "subject"])
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String, primary_key=True),
        _owner(),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("client", sa.String, nullable=False),
        sa.Column("opened_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "api_tokens",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        _owner(),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("scopes", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("used_at", sa.DateTime),
        sa.Column("revoked_at", sa.DateTime),
    )


def _owner() -> sa.Column[int]:
    key = sa.ForeignKey("users.id", ondelete="CASCADE")
    return sa.Column("user_id", sa.Integer, key, nullable=False)

"""Add the audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "audit_log",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        *(
            sa.Column(name, sa.String, nullable=False)
            for name in ("actor", "action", "subject", "detail")
        ),
    )

"""Add what deployments need to resume and to undo themselves."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _gateway_key() -> sa.Column[int]:
    reference = sa.ForeignKey("gateways.id", ondelete="CASCADE")
    return sa.Column("gateway_id", sa.Integer, reference, primary_key=True)


def upgrade() -> None:
    for name in "author", "message":
        op.add_column("revisions", sa.Column(name, sa.String, nullable=False, server_default=""))
    for column in (
        sa.Column("rows", sa.LargeBinary),
        sa.Column("trial", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("engine_boots", sa.Integer, nullable=False, server_default="0"),
    ):
        op.add_column("deployments", column)
    op.execute(
        'UPDATE deployments SET "rows" = (SELECT s."rows" FROM snapshots s'
        " WHERE s.gateway_id = deployments.gateway_id AND s.digest = deployments.digest)"
    )
    op.create_table(
        "deployment_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("revision", sa.Integer, sa.ForeignKey("revisions.number"), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("author", "options", "state")),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("finished_at", sa.DateTime),
    )
    op.create_table(
        "deployment_progress",
        sa.Column("run_id", sa.Integer, sa.ForeignKey("deployment_runs.id"), primary_key=True),
        _gateway_key(),
        *(sa.Column(name, sa.String, nullable=False) for name in ("phase", "detail")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("wave", "rows")),
    )
    op.create_table(
        "deployment_errands",
        _gateway_key(),
        sa.Column("ticket", sa.String, nullable=False),
        sa.Column("result", sa.LargeBinary),
    )

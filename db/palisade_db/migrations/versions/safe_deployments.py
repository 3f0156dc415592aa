"""Add what deployments need to resume and to undo themselves."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass

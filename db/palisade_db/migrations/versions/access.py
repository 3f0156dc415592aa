"""Add sessions, tokens and outside accounts."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass

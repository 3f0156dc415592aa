"""Alembic's entry point. `Database` supplies the connection and owns its transaction."""

from alembic import context

from palisade_db.models import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()

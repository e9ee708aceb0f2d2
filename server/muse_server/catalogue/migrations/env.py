"""Alembic's entry point. `Database.open` hands it a connection that holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()

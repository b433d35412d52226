"""Alembic's entry point. `renalcast.audit.schema` runs it, inside its own lock and transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()

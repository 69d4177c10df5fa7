"""Runs the migrations on the connection that `Database` opened."""

from alembic import context

from codes_services.store.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()

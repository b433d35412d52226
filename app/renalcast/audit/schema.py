"""Applies the migrations, one process at a time and all or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock

from renalcast.bundled import MIGRATIONS_DIR
from renalcast.errors import RenalcastError

_POSTGRES_LOCK = int.from_bytes(b"renalcas")


class NewerDatabase(RenalcastError):
    code = "newer-database"


def revisions() -> list[str]:
    """Every revision of the schema, oldest first."""
    scripts = ScriptDirectory(MIGRATIONS_DIR).walk_revisions()
    return [script.revision for script in scripts][::-1]


def upgrade(engine: sa.Engine, revision: str = "head") -> None:
    known = revisions()
    with _alone(engine) as connection:
        current = MigrationContext.configure(connection).get_current_revision()
        if current not in (None, *known):
            raise NewerDatabase(
                f"the database is at schema {current}, which this renalcast does not know. "
                "Upgrade renalcast, or restore a backup."
            )
        if current != known[-1]:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS_DIR).replace("%", "%%"))
            command.upgrade(config, revision)


@contextmanager
def _alone(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction that no other migrating process is in."""
    if engine.dialect.name == "postgresql":
        with engine.begin() as connection:
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})")
            yield connection
    else:
        # SQLite's own lock will not do: two processes that switch to WAL together do not wait.
        with FileLock(f"{engine.url.database}.lock", mode=0o600), engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # Python's driver would otherwise commit each CREATE TABLE by itself.
            connection.exec_driver_sql("BEGIN")
            yield connection

"""SQLAlchemy engines for Postgres and SQLite, set up so that a commit is durable."""

import math
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from platformdirs import user_data_path

from renalcast.errors import RenalcastError

CONNECTIONS = 6


class InvalidDatabaseUrl(RenalcastError):
    code = "invalid-database-url"


def create_engine(url: str | None, timeout_s: float | None = None) -> sa.Engine:
    """`timeout_s` bounds each statement. Commands leave it out, as they may wait."""
    parsed = _parse(url or f"sqlite:///{user_data_path('renalcast') / 'renalcast.sqlite'}")
    if parsed.get_backend_name() == "sqlite":
        return _sqlite(parsed, timeout_s)
    return _postgres(parsed, timeout_s)


def _parse(url: str) -> sa.URL:
    refusal = InvalidDatabaseUrl(
        "RENALCAST_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
    )
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise refusal from None  # The library's message may hold the password.
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise refusal


def _postgres(url: sa.URL, timeout_s: float | None) -> sa.Engine:
    defaults = {"connect_timeout": str(math.ceil(timeout_s or 10)), "client_encoding": "utf8"}
    return _engine(
        url.set(query={**defaults, **url.query}),
        f"SET statement_timeout = {round(1000 * (timeout_s or 0))}",
        "SET TIME ZONE 'UTC'",
        # With this off, Postgres confirms commits that a crash would lose.
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'",
        # The default compression of a long answer takes longer than the rest of its commit.
        "SELECT set_config(name, 'lz4', false) FROM pg_settings"
        " WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)",
    )


def _sqlite(url: sa.URL, timeout_s: float | None) -> sa.Engine:
    path = Path(str(url.database)).expanduser().absolute()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its journal files the permissions of this one.
        path.touch(mode=0o600)
        path.chmod(0o600 if path.is_file() else path.stat().st_mode)
    except OSError as error:
        raise InvalidDatabaseUrl(f"cannot use the database {path}: {error.strerror}.") from error
    return _engine(
        url.set(drivername="sqlite", database=str(path)),
        f"PRAGMA busy_timeout = {round(1000 * (timeout_s or 60))}",
        "PRAGMA synchronous = FULL",
        "PRAGMA foreign_keys = ON",
        # A purge must overwrite, not merely unlink.
        "PRAGMA secure_delete = ON",
    )


def _engine(url: sa.URL, *setup: str) -> sa.Engine:
    # Without hide_parameters, an error's text would carry the patient's data.
    engine = sa.create_engine(url, pool_size=CONNECTIONS, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        for statement in setup:
            connection.execute(statement)
        connection.commit()

    return engine

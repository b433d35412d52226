"""`renalcast db`, and the database for the other commands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from renalcast.audit.database import Database

app = typer.Typer(help="The database named by RENALCAST_DATABASE_URL.", no_args_is_help=True)


def open_database() -> Database:
    from renalcast.api.settings import read_settings
    from renalcast.audit.database import Database

    return Database(read_settings().database_url)


@app.command()
def upgrade() -> None:
    """Apply pending migrations. Every command that opens the database does so too."""
    from renalcast.audit.schema import revisions

    url = open_database().engine.url
    place = url.set(drivername=url.get_backend_name(), query={}).render_as_string()
    typer.echo(f"{place} is at schema {revisions()[-1]}.")

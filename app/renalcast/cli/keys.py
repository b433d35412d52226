"""`renalcast keys`."""

from typing import Annotated

import typer

from renalcast.audit.scopes import DEFAULT_PER_MINUTE, Scope
from renalcast.cli.db import open_database

app = typer.Typer(help="API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Who holds the key. The record names callers by it.")]


@app.command()
def create(
    name: Name,
    scope: Annotated[
        list[Scope] | None,
        typer.Option(help="What it may do; repeat for both. By default, forecast."),
    ] = None,
    per_minute: Annotated[
        int, typer.Option(min=1, max=10**9, help="Requests or forecasts a minute, per worker.")
    ] = DEFAULT_PER_MINUTE,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from renalcast.audit.keys import create_key

    with open_database().begin() as connection:
        secret = create_key(connection, name, scope or [Scope.FORECAST], per_minute)
    typer.echo(secret)


@app.command("list")
def list_() -> None:
    """List the keys, revoked ones included."""
    from renalcast.audit.keys import list_keys

    with open_database().begin() as connection:
        keys = list_keys(connection)
    width = max([4, *(len(key.name) for key in keys)])
    typer.echo(f"{'name':{width}}  {'scopes':14}  per minute  created     state")
    for key in keys:
        state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "live"
        typer.echo(
            f"{key.name:{width}}  {','.join(sorted(key.scopes)):14}  {key.per_minute:10}  "
            f"{key.created_at:%Y-%m-%d}  {state}"
        )


@app.command()
def revoke(name: Name) -> None:
    """Stop a key, on every replica within two seconds."""
    from renalcast.audit.keys import revoke_key

    with open_database().begin() as connection:
        revoke_key(connection, name)
    typer.echo(f"Revoked {name}.")

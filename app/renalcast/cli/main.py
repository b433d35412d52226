"""The `renalcast` command. Commands import torch and the web stack only when they run."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from renalcast.cli import audit, db, evaluate, forecast, import_, keys, serve, simulate, train
from renalcast.errors import RenalcastError

app = typer.Typer(
    help="Counterfactual creatinine forecasts under stated dialysis plans. Research use only.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would print patient data.
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"renalcast {version('renalcast')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


# Commands, in the order that --help lists them.
app.command()(serve.serve)
app.command()(forecast.forecast)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(simulate.simulate)
app.add_typer(import_.app, name="import")
app.add_typer(keys.app, name="keys")
app.add_typer(audit.app, name="audit")
app.add_typer(db.app, name="db")


def main() -> None:
    try:
        app()
    except RenalcastError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)

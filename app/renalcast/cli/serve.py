"""`renalcast serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes. Each keeps one core busy.")] = 1,
    models: Annotated[
        Path | None,
        Option(metavar="DIR", help="A checkpoint or a folder of them, watched for new ones."),
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Forecast without a key, from this machine only.")
    ] = False,
    allow_failed_cases: Annotated[
        bool, Option("--allow-failed-cases", help="Serve a model that failed its bedside cases.")
    ] = False,
) -> None:
    """Serve forecasts over HTTP."""
    from renalcast.api import server
    from renalcast.api.settings import read_settings

    options = {"models": models, "no_auth": no_auth, "allow_failed_cases": allow_failed_cases}
    given = {name: value for name, value in options.items() if value}
    server.serve(read_settings(**given), host, port, workers)

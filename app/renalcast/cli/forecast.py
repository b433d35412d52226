"""`renalcast forecast`: the service's answer without a server."""

from pathlib import Path
from typing import Annotated

import typer

_COHORT = "A history from a cohort"


def forecast(
    request: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(metavar="REQUEST.json", help="A request or a FHIR bundle; - for stdin."),
    ] = None,
    models: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A checkpoint or a folder of them, not the shipped one."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of several checkpoints to use.")
    ] = None,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A signal to forecast. Repeatable.")
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Forecast from this ISO 8601 time.")
    ] = None,
    no_dialysis: Annotated[
        bool, typer.Option("--no-dialysis", help="Confirm that a bundle's patient had no dialysis.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, as .svg, .png or .html.")
    ] = None,
    print_request: Annotated[
        bool, typer.Option("--print-request", help="Print the JSON to post, and do not forecast.")
    ] = False,
    cohort: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The cohort.", rich_help_panel=_COHORT)
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Its patient_id.", rich_help_panel=_COHORT)
    ] = None,
    at: Annotated[
        float | None,
        typer.Option(metavar="HOURS", help="The hour of the stay.", rich_help_panel=_COHORT),
    ] = None,
) -> None:
    """Forecast one patient under each plan, without a server. Nothing is recorded."""
    if (request is None) == (cohort is None):
        raise typer.BadParameter("give either REQUEST.json or --cohort.")
    if len({cohort is None, patient is None, at is None}) > 1:
        raise typer.BadParameter("--cohort, --patient and --at go together.")
    if cohort and (as_of or no_dialysis):
        raise typer.BadParameter("--as-of and --no-dialysis do not apply to a cohort.")

    import orjson

    from renalcast.cli import answer_table, forecast_sources
    from renalcast.forecasts import service
    from renalcast.web.plot import check_plot_path, write_plot

    if plot:
        check_plot_path(plot)
    given = {"model": model, "signals": signal, "as_of": as_of, "no_dialysis": no_dialysis}
    options = {name: value for name, value in given.items() if value}
    if request:
        asked = forecast_sources.from_file(request, models, options)
    else:
        assert cohort is not None and patient is not None and at is not None
        asked = forecast_sources.from_cohort(cohort, patient, at, models, options)
    for note in asked.notes():
        typer.echo(f"Warning: {answer_table.printable(note)}", err=True)
    if print_request:
        typer.echo(asked.request.model_dump_json(indent=2, exclude_defaults=True))
        return

    answer = asked.amend(service.forecast(asked.checkpoint, asked.request))
    if as_json:
        typer.echo(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY))
    else:
        answer_table.show(answer)
    if plot:
        write_plot(plot, asked.drawn, answer, asked.checkpoint.recipe.vocabulary)

"""`renalcast evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renalcast.errors import InvalidCheckpoint

if TYPE_CHECKING:
    from renalcast.checkpoints.checkpoint import Checkpoint


class People(StrEnum):
    unseen = "unseen"
    held_out = "held-out"
    all = "all"


def evaluate(
    cohort: Annotated[Path, typer.Argument(metavar="COHORT", help="A cohort folder.")],
    models: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="A checkpoint, a folder of them or a shipped model's name. Two are compared.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
    ] = None,
    examples: Annotated[
        bool, typer.Option(help="Show a few patients' results in the report, without their ids.")
    ] = True,
    update_card: Annotated[
        bool, typer.Option("--update-card", help="Write the figures into the model card.")
    ] = False,
    people: Annotated[
        People,
        typer.Option(
            help="unseen: everyone, but only those held out if the cohort shares stays with a "
            "training cohort. held-out: only that share. all: even those trained on."
        ),
    ] = People.unseen,
    horizon: Annotated[float, typer.Option(min=3, max=168, help="The furthest hour scored.")] = 72,
    max_forecasts: Annotated[
        int, typer.Option(min=1, help="Beyond this many, forecasts are drawn by lot.")
    ] = 4000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Score forecasts against what happened, under the treatment that was given."""
    import orjson
    from rich.console import Console

    from renalcast.cgp.tuning import tune_process
    from renalcast.cli.evaluation_tables import print_evaluation
    from renalcast.cli.progress import stage_bars
    from renalcast.evaluation import evaluate as evaluating
    from renalcast.evaluation import model_card
    from renalcast.web.report.document import check_report_path, write_report

    if report:
        check_report_path(report)
    tune_process()
    checkpoints = _checkpoints(models)
    with stage_bars(Console(stderr=True)) as show:
        options = evaluating.Options(seed, horizon, max_forecasts, people.value, show)
        run = evaluating.evaluate(checkpoints, cohort, options)
    if as_json:
        typer.echo(orjson.dumps(run.evaluation, option=orjson.OPT_INDENT_2))
    else:
        print_evaluation(run.evaluation)
    if report:
        write_report(report, run, with_examples=examples)
        typer.echo(f"Wrote {report}", err=True)
    for checkpoint, scores in zip(checkpoints, run.evaluation.models, strict=True):
        if update_card and checkpoint.path:
            model_card.update_card(checkpoint.path, run.evaluation, scores)
            typer.echo(f"Updated the model card in {checkpoint.path}", err=True)


def _checkpoints(folders: list[Path] | None) -> list["Checkpoint"]:
    from renalcast.checkpoints.choice import choose_checkpoint
    from renalcast.checkpoints.store import folder_or_shipped, load_checkpoints

    if not folders:
        return [choose_checkpoint(load_checkpoints(None), None)]
    found = {
        checkpoint.sha256: checkpoint
        for folder in folders
        for checkpoint in load_checkpoints(folder_or_shipped(folder))
    }
    if len(found) > 2:
        paths = ", ".join(str(checkpoint.path) for checkpoint in found.values())
        raise InvalidCheckpoint(
            f"two checkpoints at most are compared; give --models two of {paths}"
        )
    return list(found.values())

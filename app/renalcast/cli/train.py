"""`renalcast train`."""

import shutil
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renalcast.errors import InvalidCheckpoint, InvalidCohort

if TYPE_CHECKING:
    from renalcast.checkpoints.checkpoint import Checkpoint
    from renalcast.checkpoints.recipe import Recipe


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


def train(
    cohorts: Annotated[list[Path], typer.Argument(metavar="COHORT...", help="Cohort folders.")],
    out: Annotated[Path, typer.Option(help="The checkpoint folder to write.")],
    recipe: Annotated[
        str | None,
        typer.Option(
            help="A bundled recipe's name or a TOML file. Default: kidney, or that of --from."
        ),
    ] = None,
    parent: Annotated[
        Path | None,
        typer.Option("--from", help="Adapt this checkpoint: a folder, or a shipped model's name."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: the recipe's.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Default: the recipe's.")] = None,
    held_out: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of people kept out of training.")
    ] = 0.2,
    device: Device = Device.cpu,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the checkpoint at --out.")
    ] = False,
) -> None:
    """Fit a recipe to cohorts and write a checkpoint. Run it again to resume after a kill."""
    from rich.console import Console

    from renalcast.cgp.tuning import tune_process
    from renalcast.checkpoints.store import require_free, save_checkpoint
    from renalcast.cli.progress import stage_bars
    from renalcast.cohorts.read import read_cohort
    from renalcast.cohorts.tables import in_brief
    from renalcast.training import train as training
    from renalcast.training.processes import joined

    # More than one thread would also make the fit vary by machine.
    tune_process()
    out = out.resolve()
    require_free(out, replace=force)
    start = _load_parent(parent) if parent else None
    chosen = _choose_recipe(recipe, start, {"steps": steps, "batch_size": batch_size})
    read = [read_cohort(folder, chosen.vocabulary) for folder in cohorts]
    if len({cohort.fingerprint for cohort in read}) < len(read):
        raise InvalidCohort("the same cohort is given twice")
    progress_dir = out.with_name(f".{out.name}.progress")

    with joined(device) as processes:
        console = Console(stderr=True, quiet=not processes.leads, markup=False, soft_wrap=True)
        for cohort in read:
            console.print(
                f"{cohort.name}: {len(cohort):,} stays.",
                *in_brief(cohort.tally.left_out + cohort.tally.changed),
            )
        if progress_dir.exists():
            console.print("An interrupted run left its progress; resuming if it was this one.")
        with stage_bars(console) as show:
            options = training.Options(
                seed=seed,
                held_out_share=held_out,
                parent=start,
                processes=processes,
                progress_dir=progress_dir,
                on_progress=show,
            )
            checkpoint = training.train(chosen, read, options)
    if processes.leads:
        save_checkpoint(checkpoint, out, replace=force)
        shutil.rmtree(progress_dir, ignore_errors=True)
        _report(checkpoint, len(read), out)


def _load_parent(given: Path) -> "Checkpoint":
    from renalcast.checkpoints.store import folder_or_shipped, load_checkpoints

    parent, *others = load_checkpoints(folder_or_shipped(given))
    if others:
        raise InvalidCheckpoint(f"{given} holds several checkpoints; give --from one of them")
    return parent


def _choose_recipe(
    name: str | None, parent: "Checkpoint | None", overrides: dict[str, int | None]
) -> "Recipe":
    from renalcast.checkpoints.recipe import load_recipe

    recipe = parent.recipe if parent and not name else load_recipe(name or "kidney")
    given = {setting: value for setting, value in overrides.items() if value is not None}
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=given)})


def _report(checkpoint: "Checkpoint", n_cohorts: int, out: Path) -> None:
    for cohort in checkpoint.manifest.data[-n_cohorts:]:
        reasons = "; ".join(f"{count:,} {why}" for why, count in cohort.left_out.items())
        typer.echo(
            f"{cohort.name}: {cohort.stays_trained_on:,} stays trained on, "
            f"{cohort.stays_held_out:,} held out" + (f". Left out: {reasons}" if reasons else "")
        )
    if (run := checkpoint.manifest.training) and run.best_step:
        typer.echo(f"Kept step {run.best_step} of {run.steps}")
    else:
        typer.echo(
            "No step did better on the held-out people, so the starting parameters were kept. "
            "More stays would help."
        )
    if cases := checkpoint.manifest.cases:
        typer.echo(f"Bedside cases: {sum(case.passed for case in cases)} of {len(cases)} passed")
    for case in cases:
        if not case.passed:
            typer.echo(f"  FAILED {case.name}: {'; '.join(case.findings)}")
    typer.echo(f"Wrote {checkpoint.name} {checkpoint.version} to {out}")
    if checkpoint.failed_cases:
        typer.echo("`renalcast serve` refuses it without --allow-failed-cases.")

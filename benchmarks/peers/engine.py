"""This project's own models as contenders, and the last value."""

from pathlib import Path

import polars as pl

from benchmarks.peers.cache import digest, product_code
from benchmarks.peers.task import KEYS, QUANTILES, Task
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import Recipe
from renalcast.checkpoints.store import load_checkpoint, save_checkpoint
from renalcast.cohorts.read import read_cohort
from renalcast.evaluation.baselines import with_last_value_bands
from renalcast.evaluation.forecasting import forecast_targets
from renalcast.training.train import Options, train


def last_value(task: Task) -> pl.DataFrame:
    """With the quantiles of its own errors in the training stays, of the same cohort if it can."""
    parts = []
    for (name,), tests in task.tests.group_by("cohort"):
        known = task.examples.filter(cohort=name) if name in task.training else task.examples
        parts.append(with_last_value_bands(tests, known, prefix=""))
    return pl.concat(parts).select(*KEYS, *QUANTILES)


def trained(recipe: Recipe, task: Task, folder: Path) -> Checkpoint:
    """Fitted as `renalcast train` would, and kept in `folder` for tasks with the same stays."""
    cohorts = [read_cohort(task.folders[name], recipe.vocabulary) for name in task.training]
    hidden = [stay.patient_id for cohort in cohorts for stay in cohort if task.hidden(stay)]
    key = digest(recipe, [cohort.fingerprint for cohort in cohorts], hidden, product_code())
    path = folder / f"{recipe.name}-{key}"
    if not path.exists():
        save_checkpoint(train(recipe, cohorts, Options(hidden=task.hidden)), path)
    return load_checkpoint(path)


def served(checkpoint: Checkpoint, task: Task) -> pl.DataFrame:
    signals = list(checkpoint.recipe.vocabulary.signals)
    tests = task.tests.filter(pl.col("signal").is_in(signals))
    parts = [
        forecast_targets(checkpoint, task.cohorts[name], own).scored
        for (name,), own in tests.group_by("cohort")
    ]
    return pl.concat(parts).select(*KEYS, *QUANTILES)

"""The way from simulated tables to forecasts: the one that a user's own cohort takes."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import Recipe
from renalcast.cohorts.formats import TableFormat
from renalcast.cohorts.read import Cohort, read_cohort
from renalcast.cohorts.tables import CohortTables
from renalcast.cohorts.write import write_cohort
from renalcast.evaluation.forecasting import BATCH
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import ForecastRequest
from renalcast.forecasts.service import forecast_many

UNTREATED = {"name": "none", "treatments": []}
RECIPES = Path(__file__).with_name("recipes")


def as_cohort(tables: CohortTables, recipe: Recipe) -> Cohort:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, recipe.name)
        write_cohort(tables, folder, table_format=TableFormat.PARQUET)
        return read_cohort(folder, recipe.vocabulary)


def with_training(recipe: Recipe, **settings: Any) -> Recipe:
    """Settings that are None stay as the recipe has them."""
    given = {name: value for name, value in settings.items() if value is not None}
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=given)})


def without_refits(recipe: Recipe) -> Recipe:
    """Skips what only the sensitivity analysis needs. No forecast changes."""
    confounding = recipe.confounding.model_copy(update={"refit_share": 0.0})
    return recipe.model_copy(update={"confounding": confounding})


def answers(checkpoint: Checkpoint, requests: Iterable[ForecastRequest]) -> Iterator[Answer]:
    """A refusal stops the experiment, since leaving a patient out could flatter the score."""
    waiting = iter(requests)
    while batch := list(islice(waiting, BATCH)):
        for answer in forecast_many(checkpoint, batch):
            if isinstance(answer, Exception):
                raise answer
            yield answer

"""Simulated wards as cohorts, with what would truly have happened under each plan."""

from pathlib import Path

import polars as pl

from renalcast.checkpoints.recipe import Recipe
from renalcast.cohorts.counterfactuals import read_counterfactuals
from renalcast.cohorts.read import Cohort, read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.evaluation.counterfactuals import UNTREATED, counterfactual_targets


def simulated_ward(settings: Settings, recipe: Recipe, folder: Path) -> Cohort:
    simulate(settings, counterfactuals=True).write(folder)
    return read_cohort(folder, recipe.vocabulary)


def plan_targets(folder: Path, cohort: Cohort, recipe: Recipe) -> pl.DataFrame:
    return counterfactual_targets(read_counterfactuals(folder), cohort, recipe.vocabulary)


def untreated_targets(folder: Path, cohort: Cohort, recipe: Recipe, hour: float) -> pl.DataFrame:
    return plan_targets(folder, cohort, recipe).filter(plan=UNTREATED, horizon_h=hour)

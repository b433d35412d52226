"""Models that know a simulated ward's doctors, with the recipe's priors for an outcome model."""

import tempfile
from functools import cache
from pathlib import Path

from renalcast.checkpoints.checkpoint import Checkpoint, policy_sets
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.doctors import learn_doctors
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.usable import reason_to_leave_out
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast

USUAL_CARE = {"name": "usual", "treatments": [], "usual_care": True}


@cache
def untrained(recipe="kidney"):
    return Checkpoint.untrained(load_recipe(recipe))


@cache
def ward_stays(eagerness=1.0, seed=0):
    recipe = untrained().recipe
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "ward")
        simulate(Settings(stays=250, seed=seed, eagerness=eagerness), counterfactuals=False).write(
            folder
        )
        stays = read_cohort(folder, recipe.vocabulary)
    return [stay for stay in stays if not reason_to_leave_out(stay, recipe)]


def taught(stays, recipe="kidney", parent=None):
    blank = untrained(recipe)
    learned = policy_sets(*learn_doctors(blank.recipe, stays, parent=parent))
    return Checkpoint(blank.manifest, {**blank.parameter_sets, **learned})


@cache
def ward_model(eagerness=1.0):
    return taught(ward_stays(eagerness))


def ask(checkpoint, request):
    return forecast(checkpoint, parse_request(request))

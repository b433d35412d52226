"""The same simulated patients under eager and under reluctant doctors: do the forecasts agree?"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.experiments.engine import with_training, without_refits
from benchmarks.experiments.results import Panel, Results, mean_and_sd, table
from benchmarks.experiments.wards import simulated_ward, untreated_targets
from benchmarks.peers.boosting import boosted_median
from benchmarks.peers.task import Task
from renalcast.cgp.layout import Floats
from renalcast.checkpoints.recipe import Recipe, load_recipe
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.evaluation.counterfactuals import UNTREATED
from renalcast.evaluation.forecasting import forecast_targets
from renalcast.evaluation.targets import ILL_ABOVE_MG_DL, Origin, origin_hours, targets_of
from renalcast.training.train import train

EAGERNESS = {"reluctant": 0.2, "eager": 5.0}
HORIZON_H = 48.0


def forecasts(
    recipe: Recipe, taught: Cohort, tested: Cohort, tests: pl.DataFrame
) -> dict[str, Floats]:
    """Each method's medians for the rows of `tests`."""
    found = forecast_targets(train(recipe, [taught]), tested, tests)
    if found.refused:
        raise RuntimeError(f"forecasts were refused: {dict(found.refused)}")
    vocabulary = recipe.vocabulary
    origins = [Origin(stay, hour) for stay in taught for hour in origin_hours(stay, vocabulary)]
    # Only creatinine is learned, but the features read every signal.
    main = {vocabulary.main_signal: vocabulary.signals[vocabulary.main_signal]}
    examples = targets_of(origins, vocabulary.model_copy(update={"signals": main}), 60.0)

    def supervised(rows: pl.DataFrame) -> Floats:
        task = Task(
            name="doctors",
            cohorts={"taught": taught, "tested": tested},
            folders={},
            tests=tests.with_columns(cohort=pl.lit("tested"), test=pl.lit("untreated")),
            training=("taught",),
            hidden=lambda _: False,
            make_examples=lambda: rows.with_columns(cohort=pl.lit("taught")),
        )
        return boosted_median(task)["q50"].to_numpy()

    return {
        "`kidney`": found.scored["q50"].to_numpy(),
        "LightGBM, told the treatment": supervised(examples),
        "LightGBM, history alone": supervised(examples.with_columns(plan=pl.lit(UNTREATED))),
    }


def compare(recipe: Recipe, stays: int, seed: int) -> dict[tuple[str, str], list[float]]:
    """By method and group, in percent: the shift, the mean distance, then each fit's bias."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "tested")
        tested = simulated_ward(Settings(stays=stays // 2, seed=2 * seed + 1), recipe, folder)
        tests = untreated_targets(folder, tested, recipe, HORIZON_H)
        wards = (
            simulated_ward(
                Settings(stays=stays, seed=2 * seed, eagerness=eagerness),
                recipe,
                Path(scratch, name),
            )
            for name, eagerness in EAGERNESS.items()
        )
        reluctant, eager = (forecasts(recipe, ward, tested, tests) for ward in wards)
    ill, truth = tests["last_value"].to_numpy() > ILL_ABOVE_MG_DL, tests["true"].to_numpy()
    found = {}
    for method in eager:
        for group, rows in {"All": np.ones_like(ill), "Over 2 mg/dL": ill}.items():
            shift = np.log(eager[method] / reluctant[method])[rows]
            biases = [np.log(own[method] / truth)[rows].mean() for own in (reluctant, eager)]
            found[method, group] = list(100 * np.expm1([shift.mean(), abs(shift).mean(), *biases]))
    return found


def run(runs: int = 1, stays: int = 1000, steps: int | None = None) -> Results:
    recipe = without_refits(with_training(load_recipe("kidney"), steps=steps))
    by_run = [compare(recipe, stays, seed) for seed in range(runs)]
    found = {key: np.array([own[key] for own in by_run]) for key in by_run[0]}
    rows = [[*key, *(mean_and_sd(column, 1) for column in own.T)] for key, own in found.items()]
    header = ["Model", "Patients", "Shift", "Distance", "Bias, reluctant", "Bias, eager"]
    sizes = (
        f"Percent. Runs: {runs}; {stays:,} stays for each fit, of up to {recipe.training.steps} "
        f"steps; {stays // 2:,} other stays to test."
    )
    lines = {
        method.strip("`"): own.mean(0)[2:]
        for (method, group), own in found.items()
        if group == "All"
    }
    panel = Panel("Untreated creatinine at 48 h", "Doctors", "Bias, %", list(EAGERNESS), lines)
    picture = "![Bias of untreated forecasts by training cohort](images/experiment-doctors.svg)"
    return Results(
        {"doctors": f"{sizes}\n\n{table(header, rows)}\n\n{picture}"}, {"doctors": [panel]}
    )

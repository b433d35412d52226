"""The tumour-growth benchmark: the `tumour` recipe beside the published errors and an oracle."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.experiments import tumour_simulator as simulator
from benchmarks.experiments.engine import as_cohort
from benchmarks.experiments.results import Panel, Results, mean_and_sd, table
from benchmarks.experiments.tumour_model import RECIPE, as_tables, model_forecasts
from benchmarks.experiments.tumour_oracle import oracle_forecasts
from benchmarks.experiments.tumour_simulator import Courses, Flags, Origins
from renalcast.cgp.layout import Floats
from renalcast.checkpoints.recipe import load_recipe
from renalcast.training.train import Options, train

GAMMAS = (0, 1, 2, 3, 4)
N_TRAINING, N_VALIDATION, N_TEST = 10_000, 1_000, 1_000
# By steps: the corrected results of the Causal Transformer's repository.
TRANSFORMER = {1: (0.770, 0.783, 0.864, 1.098, 1.413), 6: (0.789, 0.821, 0.909, 1.205, 2.052)}
BEST_PUBLISHED = {1: (0.755, 0.783, 0.862, 1.057, 1.319), 6: (0.789, 0.790, 0.909, 1.177, 1.436)}
# Most days are under this volume. Forecasting no change there saves time and counts in the score.
NEGLIGIBLE_VOLUME = 10.0

Forecaster = Callable[[Courses, Origins, Flags], Floats]


def error_of(forecaster: Forecaster, courses: Courses, steps: int) -> float:
    """Over the last step of every branch of every day."""
    origins = simulator.origins_of(courses)
    plans = simulator.plans_at(courses, origins, steps)
    forecasts = no_change(courses, origins, plans)
    large = forecasts[:, 0] >= NEGLIGIBLE_VOLUME
    asked = Origins(origins.patients[large], origins.days[large])
    forecasts[large] = forecaster(courses, asked, plans[large])
    truth = simulator.true_branches(courses, origins, plans)[..., -1]
    return simulator.error_percent(forecasts, truth)


def no_change(courses: Courses, origins: Origins, plans: Flags) -> Floats:
    return courses.volumes[origins][:, None].repeat(plans.shape[1], 1)


def errors(gamma: int, seed: int) -> list[list[float]]:
    """By steps: those of the recipe, of the oracle, and of forecasting no change."""
    generator, recipe = np.random.default_rng([seed, gamma]), load_recipe(RECIPE)
    count = N_TRAINING + N_VALIDATION
    taught = simulator.treat(simulator.draw_patients(count, generator), gamma)
    options = Options(seed=seed, held_out_share=N_VALIDATION / count)
    checkpoint = train(recipe, [as_cohort(as_tables(taught), recipe)], options)
    forecasters = partial(model_forecasts, checkpoint), oracle_forecasts, no_change
    found = []
    for steps in BEST_PUBLISHED:
        tested = simulator.treat_test_set(simulator.draw_patients(N_TEST, generator), gamma, steps)
        found.append([error_of(forecaster, tested, steps) for forecaster in forecasters])
    return found


def run(runs: int = 3) -> Results:
    # (steps, forecasters, gammas, runs)
    found = np.array([[errors(gamma, seed) for seed in range(runs)] for gamma in GAMMAS])
    found = found.transpose(2, 3, 0, 1)
    rows, panels = [], []
    for steps, (recipe, oracle, unchanged) in zip(BEST_PUBLISHED, found, strict=True):
        rows += [
            [steps, "**`tumour` recipe**", *map(mean_and_sd, recipe)],
            [steps, "Best published", *map(mean_and_sd, BEST_PUBLISHED[steps])],
            [steps, "Causal Transformer", *map(mean_and_sd, TRANSFORMER[steps])],
            [steps, "Oracle", *map(mean_and_sd, oracle)],
            [steps, "No change", *map(mean_and_sd, unchanged)],
        ]
        lines = {
            "Recipe": recipe.mean(1),
            "Best published": BEST_PUBLISHED[steps],
            "Oracle": oracle.mean(1),
        }
        panels.append(Panel(f"{steps}-step", "Confounding γ", "Error, %", GAMMAS, lines))
    header = ["Steps", "Model", *(f"γ = {gamma}" for gamma in GAMMAS)]
    text = f"Mean ± sd over {runs} runs.\n\n{table(header, rows)}"
    return Results({"tumour": text}, {"tumour": panels})

"""Regime D: doctors act on a sign that is not recorded. Does the analysis cover the truth?"""

import numpy as np

from benchmarks.confounding import dose_effect
from benchmarks.experiments.engine import as_cohort
from benchmarks.experiments.results import Panel, Results, mean_and_sd, table
from benchmarks.experiments.severity import CONFOUNDING, Regime, as_tables, simulate_study
from renalcast.checkpoints.recipe import load_recipe
from renalcast.training.train import train

STRENGTHS = [-0.8, -0.6, -0.4, -0.2, 0.0, 0.2]
TRUE_EFFECT = 1.0
TRUE_STRENGTHS = {Regime.A: 0.0, Regime.D: CONFOUNDING}


def effects_by_strength(regime: Regime, seed: int) -> list[float]:
    """A dose against none, as the service reports it under each assumed strength."""
    recipe = load_recipe("schulam")
    cohort = as_cohort(as_tables(simulate_study(seed).training[regime]), recipe)
    return dose_effect(train(recipe, [cohort]), cohort[0], STRENGTHS)["mean"]


def run(runs: int = 3) -> Results:
    rows, lines = [], {}
    for regime, strength in TRUE_STRENGTHS.items():
        effects = np.array([effects_by_strength(regime, seed) for seed in range(runs)])
        covered = (effects.min(1) <= TRUE_EFFECT) & (effects.max(1) >= TRUE_EFFECT)
        cells = [mean_and_sd(column) for column in effects.T]
        cells[STRENGTHS.index(strength)] = f"**{cells[STRENGTHS.index(strength)]}**"
        rows.append([regime, f"{strength:g}", *cells, f"{covered.sum()} of {runs}"])
        lines[f"Trained on {regime}"] = effects.mean(0)
    lines["Truth"] = np.full(len(STRENGTHS), TRUE_EFFECT)
    header = ["Regime", "True strength", *(f"At {s:g}" for s in STRENGTHS), "Range covers 1"]
    return Results(
        {"confounded": f"Mean ± sd over {runs} seeds.\n\n{table(header, rows)}"},
        {
            "confounded": [
                Panel("A dose against none", "Assumed strength", "Effect", STRENGTHS, lines)
            ]
        },
    )

"""Schulam and Saria's regimes: do risk scores depend on the policy that treated the cohort?"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import kendalltau

from benchmarks.experiments.engine import UNTREATED, answers, as_cohort, without_refits
from benchmarks.experiments.results import Panel, Results, auc, mean_and_sd, table
from benchmarks.experiments.severity import (
    DECISION_H,
    LAST_H,
    Regime,
    Study,
    as_tables,
    read_study,
    simulate_study,
)
from renalcast.cgp.layout import Floats
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.requests import request_at
from renalcast.training.train import Options, train

# The output of the authors' simulator, which is kept outside the project.
AUTHORS_TRACES = Path(__file__).parents[3] / "shared" / "data" / "schulam-sim"
METHODS = ("CGP", "Baseline")
TARGETS = {"24 h": "y24_untreated", "Last result": "last_y_untreated"}
# Δ / τ / AUC in regimes A, B and C: the authors' code on their traces, and their talk.
AUTHORS = {
    ("24 h", "CGP"): ("0 / 1 / .880", ".0003 / 1.000 / .880", ".172 / .533 / .837"),
    ("24 h", "Baseline"): ("0 / 1 / .860", ".037 / .922 / .841", ".205 / .575 / .827"),
    ("Last result", "CGP"): ("0 / 1 / .889", ".0003 / .999 / .889", ".135 / .550 / .817"),
    ("Last result", "Baseline"): ("0 / 1 / .840", ".080 / .913 / .838", ".194 / .575 / .797"),
}
TALK = {
    "CGP": ("0 / 1 / .872", ".001 / .998 / .872", ".128 / .562 / .829"),
    "Baseline": ("0 / 1 / .853", ".083 / .857 / .832", ".162 / .640 / .806"),
}
AUTHORS_MAE = {"CGP": 0.249, "Baseline": 0.415}


class Score(NamedTuple):
    """`delta` and `tau` compare risk scores with those of the same method trained on A."""

    delta: float
    tau: float
    auc: float
    mae: float


def fits(traces: pl.DataFrame) -> Iterator[Checkpoint]:
    """The CGP, then the baseline: later doses are erased from its record, but not their effects.

    The baseline starts from the CGP's fit. From the recipe's start it merges two of the classes,
    which would flatter the comparison.
    """
    recipe = without_refits(load_recipe("schulam"))
    cgp = train(recipe, [as_cohort(as_tables(traces), recipe)])
    yield cgp
    erased = as_cohort(as_tables(traces, doses_recorded_until_h=DECISION_H), recipe)
    yield train(recipe, [erased], Options(parent=cgp))


def untreated_means(checkpoint: Checkpoint, study: Study) -> dict[str, Floats]:
    """By target, in the order of `study.truth`."""
    recipe = checkpoint.recipe
    cohort = as_cohort(as_tables(study.test), recipe)
    requests = (
        request_at(
            cohort.stay(str(patient_id)),
            DECISION_H,
            recipe.vocabulary,
            plans=[UNTREATED],
            at_hours=[max(last_h - DECISION_H, 0.0), LAST_H - DECISION_H],
        )
        for patient_id, last_h in study.truth.select("patient_id", "last_time_h").iter_rows()
    )
    found = answers(checkpoint, requests)
    means = np.array([answer["plans"][0]["signals"]["severity"]["mean"] for answer in found])
    return {"Last result": means[:, 0], "24 h": means[:, 1]}


def score(means: Floats, means_under_a: Floats, truth: Floats) -> Score:
    risks, risks_under_a = ((own.max() - own) / np.ptp(own) for own in (means, means_under_a))
    return Score(
        delta=np.abs(risks - risks_under_a).mean(),
        tau=kendalltau(risks, risks_under_a).statistic,
        auc=auc(risks, truth < 0),
        mae=np.abs(means - truth).mean(),
    )


def scores(study: Study, methods: Sequence[str] = METHODS) -> dict[tuple[str, str, Regime], Score]:
    """By method, target and regime. `methods` may leave out the baseline."""
    means = {
        (method, regime): untreated_means(checkpoint, study)
        for regime, traces in study.training.items()
        for method, checkpoint in zip(methods, fits(traces), strict=False)
    }
    return {
        (method, target, regime): score(
            own[target], means[method, Regime.A][target], study.truth[column].to_numpy()
        )
        for (method, regime), own in means.items()
        for target, column in TARGETS.items()
    }


def on_authors_traces() -> str:
    study = read_study(AUTHORS_TRACES)
    found = scores(study)
    rows = []
    for (target, method), published in AUTHORS.items():
        own = {regime: found[method, target, regime] for regime in study.training}
        cells = [f"{s.delta:.4f} / {s.tau:.3f} / {s.auc:.3f}" for s in own.values()]
        rows.append([target, f"**{method}, here**", *cells, f"{own[Regime.A].mae:.3f}"])
        mae = AUTHORS_MAE[method] if target == "24 h" else ""
        rows.append([target, f"{method}, authors' code", *published, mae])
    rows += [["Final value", f"{method}, authors' talk", *TALK[method], ""] for method in TALK]
    return table(["Target", "Model", "A: Δ / τ / AUC", "B", "C", "MAE, A"], rows)


def run(runs: int = 3) -> Results:
    tables = {}
    if AUTHORS_TRACES.is_dir():
        tables["regimes-authors"] = on_authors_traces()
    else:
        print(f"Skipped the authors' traces: there is no {AUTHORS_TRACES}", file=sys.stderr)

    by_run = [scores(simulate_study(seed)) for seed in range(runs)]
    # By method: (runs, regimes, the fields of Score).
    found = {
        method: np.array([[own[method, "24 h", regime] for regime in Regime] for own in by_run])
        for method in METHODS
    }
    rows = [
        [
            method,
            regime,
            mean_and_sd(own[:, n, 0], 4),
            f"{own[:, n, 0].max():.4f}",
            mean_and_sd(own[:, n, 1]),
            f"{own[:, n, 1].min():.3f}",
            mean_and_sd(own[:, n, 2]),
            mean_and_sd(own[:, n, 3]),
        ]
        for method, own in found.items()
        for n, regime in enumerate(Regime)
    ]
    header = ["Model", "Regime", "Δ", "Worst Δ", "τ", "Worst τ", "AUC", "MAE"]
    tables["regimes"] = f"Mean ± sd over {runs} seeds, at 24 h.\n\n{table(header, rows)}"
    panels = [
        Panel(
            title,
            "Training regime",
            label,
            list(Regime),
            {method: own[..., column].mean(0) for method, own in found.items()},
        )
        for title, label, column in (("Shift in risk scores", "Δ", 0), ("Error at 24 h", "MAE", 3))
    ]
    return Results(tables, {"regimes": panels})

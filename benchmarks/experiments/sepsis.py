"""Dyagilev and Saria's five scenarios: a risk score trained under one policy, used under another.

Their simulator's parameters are unknown. These were chosen to resemble their table.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.experiments.engine import RECIPES, UNTREATED, answers, as_cohort
from benchmarks.experiments.results import Panel, Results, auc, mean_and_sd, table
from renalcast.cgp.layout import Floats
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.requests import request_at
from renalcast.cohorts.tables import CohortTables
from renalcast.training.train import train

HOURS = 24
SIGNALS, KINDS = ("temperature", "white_cells"), ("for_fever", "for_white_cells")
# A marker x shows as normal + span × x. Treatment can start over 0.3, and 1 is the outcome.
NORMAL, SPAN = np.array([37.0, 8.0]), np.array([4.0, 20.0])
# The hourly chance of starting each treatment in training, then in use, and the published AUC.
SCENARIOS = [
    ((0.0, 0.0), (0.0, 0.0), 0.974),
    ((0.1, 0.0), (0.1, 0.0), 0.978),
    ((0.1, 0.0), (0.0, 0.0), 0.963),
    ((0.3, 0.0), (0.0, 0.0), 0.769),
    ((0.3, 0.0), (0.0, 0.3), 0.510),
]


@dataclass(frozen=True)
class Ward:
    markers: Floats  # (patients, HOURS + 1, 2)
    started_h: Floats  # (patients, 2), infinite if never

    @property
    def deteriorated(self) -> np.ndarray:
        return (self.markers >= 1).any((1, 2))


def simulate_ward(count: int, chances: tuple[float, float], seed: list[int]) -> Ward:
    """One seed gives the same patients and noise under any chances."""
    generator = np.random.default_rng(seed)
    sick = generator.choice(3, count, p=[0.9, 0.05, 0.05])[:, None] == [1, 2]
    markers = [generator.normal(0.4 * sick, 0.1)]
    started_h = np.full((count, 2), np.inf)
    for hour in range(HOURS):
        starts = (markers[-1] > 0.3) & (generator.random((count, 2)) < chances)
        started_h[starts & np.isinf(started_h)] = hour
        change = np.where(started_h <= hour, -0.1 * markers[-1], 0.05 * sick)
        markers.append(generator.normal(markers[-1] + change, 0.01))
    return Ward(np.stack(markers, 1), started_h)


def as_tables(ward: Ward, last_h: int = HOURS) -> CohortTables:
    shown = NORMAL + SPAN * ward.markers[:, : last_h + 1]
    patients, hours, signals = np.indices(shown.shape).reshape(3, -1)
    measurements = {
        "patient_id": patients.astype(str),
        "time_h": hours.astype(float),
        "signal": np.array(SIGNALS)[signals],
        "value": shown.ravel(),
        "unit": np.array(["Cel", "10*9/L"])[signals],
    }
    treated, kinds = np.nonzero(ward.started_h < last_h)
    treatments = {
        "patient_id": treated.astype(str),
        "kind": np.array(KINDS)[kinds],
        "start_h": ward.started_h[treated, kinds],
        "end_h": np.full(len(treated), float(last_h)),
    }
    everyone = {"patient_id": np.arange(len(shown)).astype(str)}
    return CohortTables(*map(pl.DataFrame, (everyone, measurements, treatments)))


def cgp_risks(taught: Ward, tested: Ward) -> Floats:
    """From the first results alone: the expected count of markers at 1 within a day, untreated."""
    recipe = load_recipe(RECIPES / "sepsis.toml")
    checkpoint = train(recipe, [as_cohort(as_tables(taught), recipe)])
    cohort = as_cohort(as_tables(tested, last_h=0), recipe)
    question = {
        "plans": [UNTREATED],
        "at_hours": [HOURS],
        "signals": list(SIGNALS),
        "thresholds": [
            {"signal": name, "above": limit, "unit": recipe.vocabulary.signals[name].unit}
            for name, limit in zip(SIGNALS, (NORMAL + SPAN).tolist(), strict=True)
        ],
    }
    stays = (cohort.stay(str(patient)) for patient in range(len(cohort)))
    found = answers(checkpoint, (request_at(s, 0, recipe.vocabulary, **question) for s in stays))
    curves = (answer["plans"][0]["signals"].values() for answer in found)
    return np.array([sum(own["exceedance"][0]["by_then"][0] for own in both) for both in curves])


def logistic_risks(taught: Ward, tested: Ward) -> Floats:
    from sklearn.linear_model import LogisticRegression  # Only the `bench` extra has it.

    model = LogisticRegression(C=np.inf).fit(taught.markers[:, 0], taught.deteriorated)
    return model.decision_function(tested.markers[:, 0])


METHODS = {"Logistic regression": logistic_risks, "CGP": cgp_risks}


def scenario_aucs(method: str, seed: int, n_taught: int, n_tested: int) -> list[float]:
    # The first results do not depend on the policy, so each fit scores the test patients once.
    on_arrival = simulate_ward(n_tested, (0, 0), [seed, 1])
    risks = {
        chances: METHODS[method](simulate_ward(n_taught, chances, [seed, 0]), on_arrival)
        for chances in {in_training for in_training, _, _ in SCENARIOS}
    }
    return [
        auc(risks[in_training], simulate_ward(n_tested, in_use, [seed, 1]).deteriorated)
        for in_training, in_use, _ in SCENARIOS
    ]


def run(runs: int = 1, n_taught: int = 10_000, n_tested: int = 3_000) -> Results:
    found = {
        method: np.array([scenario_aucs(method, seed, n_taught, n_tested) for seed in range(runs)])
        for method in METHODS
    }
    rows = [
        [
            n + 1,
            *(f"{fever:g}, {count:g}" for fever, count in policies),
            f"{published:.3f}",
            *(mean_and_sd(own[:, n]) for own in found.values()),
        ]
        for n, (*policies, published) in enumerate(SCENARIOS)
    ]
    header = ["Scenario", "Trained under", "Used under", "Published", *METHODS]
    sizes = f"AUC. Runs: {runs}; {n_taught:,} patients to train, {n_tested:,} to test."
    lines = {method: own.mean(0) for method, own in reversed(found.items())}
    lines["Published"] = np.array([published for _, _, published in SCENARIOS])
    panel = Panel("Risk of deterioration", "Scenario", "AUC", list("12345"), lines)
    return Results({"sepsis": f"{sizes}\n\n{table(header, rows)}"}, {"sepsis": [panel]})

"""A history and a plan as a row of numbers. What is unknown is NaN."""

import numpy as np
import polars as pl

from benchmarks.peers.task import SIGNAL, Task, moments
from renalcast.checkpoints.recipe import load_recipe
from renalcast.clinical.history import History, Treatment
from renalcast.clinical.kidneys import TYPICAL_WEIGHT_KG, URINE
from renalcast.clinical.urine import charted_until

VOCABULARY = load_recipe("kidney").vocabulary
LABS = [name for name, signal in VOCABULARY.signals.items() if not signal.collected]
# Peritoneal dialysis occurs in none of the cohorts.
KINDS = ("ihd", "sled", "crrt")
# Typical clearances in mL/min, so that the trees need not learn that the kinds are alike.
CLEARANCES = np.array([150.0, 85.0, 30.0])
URINE_EDGES_H = np.array([-72.0, -48, -24, -12, -6, 0])
LONG_AGO_H = 400.0


def feature_matrix(task: Task, targets: pl.DataFrame) -> np.ndarray:
    rows, blocks = [], []
    for moment in moments(task, targets):
        past = history_features(moment.history)
        ahead = plan_features(moment.history, moment.plan, moment.horizons_h)
        blocks.append(np.hstack([np.tile(past, (len(ahead), 1)), ahead]).astype(np.float32))
        rows += moment.rows
    return np.vstack(blocks)[np.argsort(rows)]


def history_features(history: History) -> np.ndarray:
    patient, runs = history.patient, history.treatments
    person = [
        patient.age_years,
        {"female": 1, "male": 0, None: None}[patient.sex],
        patient.weight_kg,
        patient.esrd,
        patient.baseline_creatinine_mg_dl,
        history.admitted_h,
    ]
    treated = [
        *(doses(runs, np.array([-12.0, -24, -48, -192]), np.zeros(4)) @ CLEARANCES),
        *doses(runs, np.array([-192.0]), np.zeros(1))[0],
        -max((run.end_h for run in runs), default=-LONG_AGO_H),
        -min((run.start_h for run in runs), default=0.0),
    ]
    labs = [value for name in LABS for value in _lab(history, name)]
    return np.array([*person, *labs, *urine_rates(history, URINE_EDGES_H), *treated], float)


def doses(runs: list[Treatment], firsts_h: np.ndarray, lasts_h: np.ndarray) -> np.ndarray:
    """Hours of each kind at its usual intensity, within each span: (spans, kinds)."""
    found = np.zeros((len(lasts_h), len(KINDS)))
    for run in runs:
        kind = VOCABULARY.treatments[run.kind]
        dose = (
            run.intensity / kind.usual_intensity if run.intensity else 1
        ) ** kind.intensity_power
        hours = np.minimum(run.end_h, lasts_h) - np.maximum(run.start_h, firsts_h)
        found[:, KINDS.index(run.kind)] += dose * hours.clip(0)
    return found


def urine_rates(history: History, edges_h: np.ndarray) -> np.ndarray:
    """mL/kg/h between each edge and the next."""
    if URINE not in history.series:
        return np.full(len(edges_h) - 1, np.nan)
    volume, charted_h = np.diff(charted_until(history.series[URINE], edges_h))
    rates = volume / np.where(charted_h > 0.1, charted_h, np.nan)
    return rates / (history.patient.weight_kg or TYPICAL_WEIGHT_KG)


def _lab(history: History, name: str) -> list[float]:
    """The last result and its age, earlier ones against it, and the range so far."""
    n_earlier = 4 if name == SIGNAL else 1
    if name not in history.series:
        return [np.nan] * (7 + 3 * n_earlier)
    hours, logs = history.series[name].hours, np.log(history.series[name].values)
    found = [logs[-1], hours[-1], len(hours)]
    found += [summary - logs[-1] for summary in (logs.min(), logs.max(), logs.mean())]
    found.append(logs[-1] - np.interp(hours[-1] - 24, hours, logs))
    for back in range(2, 2 + n_earlier):
        if back > len(hours):
            found += [np.nan] * 3
        else:
            gap_h, change = hours[-1] - hours[-back], logs[-1] - logs[-back]
            found += [change, gap_h, (np.exp(logs[-1]) - np.exp(logs[-back])) / max(gap_h, 1)]
    return found


def plan_features(history: History, plan: list[Treatment], horizons_h: np.ndarray) -> np.ndarray:
    """The horizon, and the treatment from the last result up to it: (horizons, features)."""
    runs = [*history.treatments, *plan]
    last_result_h = np.full(len(horizons_h), history.series[SIGNAL].hours[-1])
    since_result = doses(runs, last_result_h, horizons_h)
    recent = [
        doses(runs, horizons_h - back_h, horizons_h) @ CLEARANCES for back_h in (2, 12, 24, 48)
    ]
    last_end_h = np.full(len(horizons_h), -LONG_AGO_H)
    for run in runs:
        ended_h = np.where(run.start_h < horizons_h, np.minimum(run.end_h, horizons_h), -np.inf)
        last_end_h = np.maximum(last_end_h, ended_h)
    idle_h = np.where(last_end_h > -LONG_AGO_H, horizons_h - last_end_h, LONG_AGO_H)
    timing = [horizons_h, horizons_h - last_result_h, idle_h]
    return np.column_stack([*timing, since_result, since_result @ CLEARANCES, *recent])

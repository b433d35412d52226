"""Schulam and Saria's simulated severity traces, from the description of their simulator."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import polars as pl
from scipy.interpolate import BSpline
from scipy.special import expit

from renalcast.cgp.layout import Floats
from renalcast.cohorts.tables import CohortTables

LAST_H = 24.0
DECISION_H = 12.0
DOSE_ACTS_H = 2.0
CLASS_CHANCES = (0.35, 0.35, 0.30)
CLASS_COURSES = BSpline(
    np.arange(-16.0, 41, 8),
    np.array([[1, 0.9, 0, -0.5, -1], [1, 1, 0.5, 0.2, 0.2], [-0.3, -0.2, -0.2, -0.3, -0.2]]).T,
    2,
)
RESPONDER_CHANCES = (0.2, 0.9, 0.5)
LEVEL_SD, LEVEL_HOURS, NOISE_SD = 0.2, 8.0, 0.1
# In regime D, a patient who is dosed would have run this much higher than one who is not, given
# the same record. The gap then fades.
CONFOUNDING, SIGN_FADE_H = -0.4, 2.0


class Regime(StrEnum):
    A = "A"  # The low are dosed more often.
    B = "B"  # The high are.
    C = "C"  # As A, but doses do nothing in some patients.
    D = "D"  # As A, but doctors also act on a sign that is not recorded.


@dataclass(frozen=True)
class Untreated:
    kind: int
    hours: Floats
    measured: Floats
    true_at_end: float


@dataclass(frozen=True)
class Study:
    """Traces have the columns patient_id, time_h, y and treated (a dose just after the result)."""

    training: dict[Regime, pl.DataFrame]
    # Under regime A, up to the decision.
    test: pl.DataFrame
    # patient_id, y24_untreated, last_time_h and last_y_untreated.
    truth: pl.DataFrame


def read_study(folder: Path) -> Study:
    regimes = Regime.A, Regime.B, Regime.C
    training = {regime: pl.read_csv(folder / f"train_{regime.lower()}.csv") for regime in regimes}
    return Study(training, pl.read_csv(folder / "test.csv"), pl.read_csv(folder / "test_truth.csv"))


def simulate_study(seed: int, n_training: int = 300, n_test: int = 200) -> Study:
    """The regimes treat the same untreated traces, each with dice of its own."""
    generator = np.random.default_rng(seed)
    patients = [draw_patient(generator) for _ in range(n_training)]
    training = {regime: _treated(patients, regime, generator) for regime in Regime}
    fresh = [draw_patient(generator) for _ in range(n_test)]
    test = _treated(fresh, Regime.A, generator).filter(pl.col("time_h") <= DECISION_H)
    truth = pl.DataFrame(
        [(n, own.true_at_end, own.hours[-1], own.measured[-1]) for n, own in enumerate(fresh)],
        ["patient_id", "y24_untreated", "last_time_h", "last_y_untreated"],
        orient="row",
    )
    return Study(training, test, truth)


def draw_patient(generator: np.random.Generator) -> Untreated:
    kind = int(generator.choice(len(CLASS_CHANCES), p=CLASS_CHANCES))
    results_h = np.sort(generator.uniform(0, LAST_H, 1 + generator.poisson(14))).round(6)
    hours = np.append(results_h, LAST_H)
    true = CLASS_COURSES(hours)[:, kind] + LEVEL_SD * wander(hours, LEVEL_HOURS, generator)
    measured = generator.normal(true[:-1], NOISE_SD)
    return Untreated(kind, results_h, measured, float(true[-1]))


def wander(hours: Floats, length_h: float, generator: np.random.Generator) -> Floats:
    """An Ornstein-Uhlenbeck path of unit variance."""
    path = generator.standard_normal(len(hours))
    for n, kept in enumerate(np.exp(-np.diff(hours) / length_h), 1):
        path[n] = kept * path[n - 1] + np.sqrt(1 - kept**2) * path[n]
    return path


def _treated(
    patients: list[Untreated], regime: Regime, generator: np.random.Generator
) -> pl.DataFrame:
    rows = []
    for patient_id, patient in enumerate(patients):
        responds = regime != Regime.C or generator.random() < RESPONDER_CHANCES[patient.kind]
        y, last_dose_h = patient.measured.copy(), -np.inf
        for n, hour in enumerate(patient.hours):
            y[n] += responds and hour <= last_dose_h + DOSE_ACTS_H
            recent = y[: n + 1][patient.hours[: n + 1] >= hour - DOSE_ACTS_H].mean()
            chance = expit((0.5 if regime == Regime.B else -0.5) * recent)
            if regime == Regime.D:
                chance, sway = _hidden_sign(chance, generator)
                y[n + 1 :] += sway * np.exp((hour - patient.hours[n + 1 :]) / SIGN_FADE_H)
            dosed = generator.random() < chance
            last_dose_h = hour if dosed else last_dose_h
            rows.append((patient_id, hour, y[n], int(dosed)))
    return pl.DataFrame(rows, ["patient_id", "time_h", "y", "treated"], orient="row")


def _hidden_sign(chance: float, generator: np.random.Generator) -> tuple[float, float]:
    """The chance of a dose once the doctor has seen the sign, and how the sign moves the course.

    The sign is ±1 at even odds. Its mean is 1 higher in the dosed than in the others.
    """
    sign = generator.choice((-1, 1))
    return chance + sign * chance * (1 - chance), sign * CONFOUNDING


def as_tables(traces: pl.DataFrame, doses_recorded_until_h: float = np.inf) -> CohortTables:
    traces = traces.cast({"patient_id": pl.String})
    doses = traces.filter(pl.col("treated") == 1, pl.col("time_h") <= doses_recorded_until_h)
    return CohortTables(
        traces.select("patient_id").unique(maintain_order=True),
        traces.select(
            "patient_id", "time_h", signal=pl.lit("severity"), value="y", unit=pl.lit("1")
        ),
        doses.select("patient_id", kind=pl.lit("dose"), start_h="time_h", end_h="time_h"),
    )

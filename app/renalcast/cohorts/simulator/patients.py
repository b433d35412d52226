"""Who the patients are and how their illness runs: all that treatment cannot change."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.special import expit

from renalcast.clinical.history import Floats
from renalcast.cohorts.simulator.clock import HOURS, LONGEST_STAY_H, STEP_H
from renalcast.cohorts.simulator.settings import WardProfile

Flags = NDArray[np.bool_]

NORMAL_CLEARANCE_L_KG_H = 0.06
GUT_CLEARANCE_L_KG_H = 0.0012
# The unrecorded sickness shows in the kidneys and muscles this much later.
HIDDEN_LEAD_H = 12.0


@dataclass(frozen=True, slots=True)
class Patients:
    """Each array is (n_patients,)."""

    age_years: Floats
    female: Flags
    weight_kg: Floats
    esrd: Flags
    injured: Flags
    stay_h: Floats
    water_l: Floats
    baseline_mg_dl: Floats
    generation_mg_h: Floats
    kidney_l_h: Floats
    dialyser_efficiency: Floats

    def __len__(self) -> int:
        return len(self.age_years)


@dataclass(frozen=True, slots=True)
class Illness:
    """Each array is (n_steps, n_patients), with solutes (creatinine, urea) in front if named."""

    solute_generation_mg_h: Floats
    solute_kidney_l_h: Floats
    potassium_target: Floats
    bicarbonate_target: Floats
    urine_ml_h: Floats
    intake_ml_h: Floats
    # The share of its prescription that a CRRT filter delivers; clotting lowers it, unrecorded.
    filter_delivery: Floats
    # Unrecorded sickness, in sd.
    hidden: Floats


def draw_patients(ward: WardProfile, count: int, rng: Generator) -> Patients:
    def around(median: float | Floats, log_sd: float) -> Floats:
        return median * rng.lognormal(0, log_sd, count)

    shares = np.cumsum([ward.quiet_share, ward.chronic_share, ward.esrd_share])
    quiet, chronic, esrd, injured = shares.searchsorted(rng.random(count)) == np.arange(4)[:, None]
    chronic |= injured & (rng.random(count) < 2 * ward.chronic_share)
    age = rng.normal(ward.age_years, 15, count).clip(18, 90).round()
    female = rng.random(count) < 0.42
    weight = around(np.where(female, 0.91, 1.07) * ward.weight_kg, 0.2).clip(38, 190).round(1)
    # Fat holds little water and makes no creatinine.
    lean_kg = 80 * (weight / 80) ** 0.75
    muscle = (140 - age) / 76 * np.where(female, 0.88, 1.04)
    generation = around(ward.generation_mg_kg_day / 24 * lean_kg * muscle, 0.22)
    healthy_mg_dl = around(np.where(female, 0.75, 0.95), 0.2)
    baseline = np.where(chronic, 1 + around(1.2, 0.45), healthy_mg_dl)
    own_clearance = (generation / (10 * baseline) - GUT_CLEARANCE_L_KG_H * weight).clip(0.1)
    share_of_longest = np.where(quiet, rng.uniform(0.25, 0.75, count), rng.uniform(0.7, 1, count))
    return Patients(
        age_years=age,
        female=female,
        weight_kg=weight,
        esrd=esrd,
        injured=injured,
        stay_h=(share_of_longest * LONGEST_STAY_H).round(),
        water_l=around(ward.water_l_kg * lean_kg * np.where(female, 0.93, 1.04), 0.09),
        baseline_mg_dl=baseline,
        generation_mg_h=generation,
        kidney_l_h=np.where(esrd, around(0.04, 0.8), own_clearance),
        dialyser_efficiency=around(ward.dialyser_efficiency, 0.16),
    )


def draw_illness(ward: WardProfile, patients: Patients, rng: Generator) -> Illness:
    count = len(patients)

    def wander(time_scale_h: float) -> Floats:
        return _ornstein_uhlenbeck(time_scale_h, count, rng)

    function = _kidney_function(ward, patients, rng)
    hidden = wander(48)
    felt = _delayed(hidden, HIDDEN_LEAD_H) * np.where(patients.injured, 1.0, 0.3)
    kidney = patients.kidney_l_h * function * np.exp(0.09 * wander(30) - 0.2 * felt)
    wasting = np.exp(-HOURS.clip(0)[:, None] / 24 * rng.uniform(0, 0.015, count))
    creatinine_made = patients.generation_mg_h * wasting * np.exp(0.12 * felt)
    catabolism = rng.lognormal(0, 0.25, count) * np.exp(0.2 * wander(60) + 0.12 * felt)
    urea_made = 11 * patients.water_l * (ward.generation_mg_kg_day / 13) ** 0.5 * catabolism
    urea_share = 0.65 * rng.lognormal(0, 0.2, count) * np.exp(0.1 * wander(24))
    of_normal = kidney / (NORMAL_CLEARANCE_L_KG_H * patients.weight_kg)
    failure = 1 / (1 + (of_normal / 0.15) ** 1.5)
    acid_load = rng.lognormal(0, 0.3, count) * failure
    potassium_load = rng.lognormal(0, 0.35, count) * failure
    resuscitation = patients.injured * 0.6 * np.exp(-np.abs(HOURS[:, None]) / 36)
    intake_ml_kg_h = np.where(patients.esrd, 0.5, 0.9) + resuscitation
    return Illness(
        solute_generation_mg_h=np.stack([creatinine_made, urea_made]),
        solute_kidney_l_h=np.stack([kidney, urea_share * kidney]),
        potassium_target=rng.normal(3.95, 0.22, count) + 2.1 * potassium_load + 0.55 * wander(14),
        bicarbonate_target=(rng.normal(25.5, 2.2, count) - 11 * acid_load + 3 * wander(30)).clip(6),
        urine_ml_h=_urine_ml_h(ward, patients, of_normal, rng),
        intake_ml_h=intake_ml_kg_h * patients.weight_kg,
        filter_delivery=expit(3.6 + 2.2 * wander(4)),
        hidden=hidden,
    )


def _kidney_function(ward: WardProfile, patients: Patients, rng: Generator) -> Floats:
    """The share of their usual clearance that the kidneys have: (n_steps, n_patients)."""
    count = len(patients)
    first = _injury(ward, rng.uniform(-36, 60, count), rng)
    second = _injury(ward, rng.uniform(120, 400, count), rng)
    hit_twice = rng.random(count) < 0.15
    return np.where(patients.injured, first * np.where(hit_twice, second, 1), 1)


def _injury(ward: WardProfile, onset_h: Floats, rng: Generator) -> Floats:
    """A fall to a nadir, a plateau that is longer the deeper it is, and a partial recovery."""
    count = len(onset_h)
    severe = rng.random(count) < 0.65
    nadir = np.where(severe, rng.lognormal(np.log(0.04), 0.8, count), rng.uniform(0.2, 0.65, count))
    plateau_h = ward.injury_hours * np.where(severe, 1.3, 0.4) * rng.lognormal(0, 0.65, count)
    recovery_h = ward.recovery_hours * rng.lognormal(0, 0.5, count)
    regained = rng.beta(6, 1.3, count) * (rng.random(count) > ward.never_recovers_share)
    since_h = (HOURS[:, None] - onset_h).clip(0)
    fallen = 1 - np.exp(-since_h / rng.uniform(3, 16, count))
    recovered = regained * (1 - np.exp(-(((since_h - plateau_h).clip(0) / recovery_h) ** 2)))
    return np.asarray(1 - (1 - nadir.clip(max=0.6)) * fallen * (1 - recovered))


def _urine_ml_h(ward: WardProfile, patients: Patients, of_normal: Floats, rng: Generator) -> Floats:
    """Urine holds up until filtration nears a patient's own limit, and returns before it does."""
    count = len(patients)
    oliguric = patients.esrd | (patients.injured & (rng.random(count) < ward.oliguric_share))
    half_flow_at = np.where(oliguric, 0.2, 0.03) * rng.lognormal(0, 0.4, count)
    soon = _delayed(of_normal, -10)
    flow = 1 / (1 + (half_flow_at / np.maximum(of_normal, (of_normal + soon) / 2)) ** 1.6)
    diuresis = 1 + 0.6 * np.tanh(3 * (soon - of_normal).clip(0) * patients.injured)
    swings = np.exp(0.35 * _ornstein_uhlenbeck(8, count, rng))
    usual_ml_h = patients.weight_kg * rng.lognormal(0, 0.25, count)
    return np.asarray(usual_ml_h * flow * diuresis * swings)


def _ornstein_uhlenbeck(time_scale_h: float, count: int, rng: Generator) -> Floats:
    """Stationary paths of unit variance: (n_steps, count)."""
    memory = np.exp(-STEP_H / time_scale_h)
    shocks = rng.standard_normal((count, len(HOURS)))
    shocks[:, 1:] *= np.sqrt(1 - memory**2)
    return np.ascontiguousarray(lfilter([1.0], [1.0, -memory], shocks).T, dtype=np.float64)


def _delayed(paths: Floats, hours: float) -> Floats:
    steps = np.arange(len(paths)) - round(hours / STEP_H)
    return paths.take(steps, axis=0, mode="clip")

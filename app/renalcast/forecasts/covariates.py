"""The numbers that a recipe's means may depend on. Each is 0 if typical, and if unknown."""

import math
from collections.abc import Sequence

import numpy as np

from renalcast.clinical.history import Floats, History
from renalcast.clinical.kidneys import TYPICAL_AGE_YEARS, TYPICAL_WEIGHT_KG, URINE
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.intake.data_used import first_used_h

# Treatment this long before the first result still shapes it.
CARRY_OVER_HOURS = 72.0
# `anuria` rises from 0 to 1 as a day's urine falls from the second rate to the first (mL/kg/h).
ANURIA_ML_KG_H = (0.1, 0.25)
ANURIA_CHARTED_HOURS = 18.0


def covariates(
    history: History, vocabulary: Vocabulary, names: Sequence[str], known_by_h: float
) -> Floats:
    patient, main = history.patient, history.series[vocabulary.main_signal]
    weight_kg = patient.weight_kg or TYPICAL_WEIGHT_KG
    n_earlier = int(main.hours.searchsorted(first_used_h(history, vocabulary)))
    baseline = patient.baseline_creatinine_mg_dl
    if baseline is None and n_earlier and "log_baseline" in names:
        baseline = float(np.sort(main.values[:n_earlier])[n_earlier // 4])
    first_h, since_h = main.hours[n_earlier], history.treatments_known_since_h
    untimed = since_h is not None and since_h > first_h - CARRY_OVER_HOURS
    treated_before = untimed or any(
        run.start_h <= first_h < run.end_h + CARRY_OVER_HOURS for run in history.treatments
    )
    known = {
        **patient.covariates,
        "log_weight": math.log(weight_kg / TYPICAL_WEIGHT_KG),
        "age": ((patient.age_years or TYPICAL_AGE_YEARS) - TYPICAL_AGE_YEARS) / 20,
        "female": {"female": 0.5, "male": -0.5, None: 0.0}[patient.sex],
        "esrd": float(bool(patient.esrd)),
        "log_baseline": math.log(baseline or 1.0),
        # Stands in for the illness that led to treatment before the record begins.
        "treated_before": float(treated_before),
        "untimed_treatment": float(untimed),
        "anuria": _anuria(history, vocabulary, weight_kg, known_by_h),
    }
    if missing := [name for name in names if name not in known]:
        raise InvalidRequest(f"patient.covariates.{missing[0]}", "this model needs it; state it")
    return np.array([known[name] for name in names])


def _anuria(history: History, vocabulary: Vocabulary, weight_kg: float, at_h: float) -> float:
    """Over the day before `at_h`. Little charted time counts for less."""
    if URINE not in history.series:
        return 0.0
    first_h = max(at_h - 24, first_used_h(history, vocabulary, URINE))
    urine = history.series[URINE].between(first_h, at_h)
    if not urine or urine.starts_h is None:
        return 0.0
    spans_h = urine.hours - urine.starts_h
    rate = spans_h @ urine.values / (spans_h.sum() * weight_kg)
    return float(
        np.interp(rate, ANURIA_ML_KG_H, (1, 0)) * min(spans_h.sum() / ANURIA_CHARTED_HOURS, 1)
    )

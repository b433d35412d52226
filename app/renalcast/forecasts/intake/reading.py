"""Reading a whole request."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from renalcast.clinical.falls import unexplained_fall
from renalcast.clinical.history import Floats, History
from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.plans import Threshold
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.intake.case import Case, DisplayUnit
from renalcast.forecasts.intake.data_used import account, first_used_h
from renalcast.forecasts.intake.measurements import (
    Measurements,
    Unusable,
    hours_after,
    is_level,
    unit_factor,
)
from renalcast.forecasts.intake.patient import read_patient
from renalcast.forecasts.intake.plans import PlanReader, default_plans, schedule
from renalcast.forecasts.intake.treatments import read_treatments
from renalcast.forecasts.request import MAX_POINTS, ForecastRequest, Limit, PatientDetails

_NOBODY = PatientDetails()


def read_request(request: ForecastRequest, vocabulary: Vocabulary) -> Case:
    """Check a request against a model's vocabulary, or raise `InvalidRequest`."""
    as_of = request.as_of or datetime.now(UTC)
    details = request.patient or _NOBODY
    patient, ignored = read_patient(details, vocabulary)
    measurements = Measurements(request.history.measurements, as_of, vocabulary, patient.weight_kg)
    past = read_treatments(request.history.treatments, as_of, vocabulary)
    ignored += measurements.ignored() + past.ignored

    known_since = request.history.treatments_known_since
    known_since_h = None if known_since is None else min(hours_after(as_of, known_since), 0.0)
    admitted_h = _admitted_h(details, as_of, vocabulary)
    history = History(patient, measurements.series, past.runs, admitted_h, known_since_h)
    _require_recent_result(history, vocabulary)

    assumed = []
    fall = None
    if about_kidneys(vocabulary):
        fall = unexplained_fall(history, first_used_h(history, vocabulary))
    if fall and fall.confirmed:
        history = replace(
            history,
            treatments_known_since_h=fall.end_h,
            collected_since_h=first_used_h(history, vocabulary),
        )
        assumed.append(
            "Dialysis that is not recorded may have been given, so lab results from more than "
            f"{abs(fall.end_h):.1f} h before as_of inform the baseline only."
        )

    hours = _hours(request)
    last_h = float(hours.max())
    read_limit = partial(_threshold, vocabulary, measurements.display, patient.weight_kg)
    thresholds = [read_limit(each, f"thresholds[{n}]") for n, each in enumerate(request.thresholds)]
    if request.plans is None:
        plans = default_plans(past.runs, past.running, vocabulary, last_h)
        assumed.append(f"No plans were given: comparing {', '.join(p.name for p in plans)}.")
    else:
        reader = PlanReader(past.runs, vocabulary, last_h, read_limit)
        plans = reader.read(request.plans)
        ignored += reader.ignored

    return Case(
        vocabulary=vocabulary,
        as_of=as_of,
        history=history,
        paths=measurements.paths,
        running=past.running,
        plans=plans,
        schedules=tuple(schedule(plan, vocabulary) for plan in plans),
        hours=hours,
        levels=tuple(request.levels),
        signals=_signals(request, thresholds, vocabulary),
        thresholds=tuple(thresholds),
        display=measurements.display,
        ignored=ignored,
        data_used=account(history, measurements, plans, vocabulary, assumed),
        unexplained_fall=fall,
        stated_known_since_h=known_since_h,
        latest_potassium=measurements.latest_potassium(),
        newest_left_out=tuple(measurements.newest_left_out),
    )


def _admitted_h(details: PatientDetails, as_of: datetime, vocabulary: Vocabulary) -> float | None:
    if details.admitted_at is not None and details.admitted_at <= as_of:
        return hours_after(as_of, details.admitted_at)
    if vocabulary.needs_admission_time:
        problem = "this model counts time from admission; give a time no later than as_of"
        raise InvalidRequest("patient.admitted_at", problem)
    return None


def _require_recent_result(history: History, vocabulary: Vocabulary) -> None:
    name, max_age_h = vocabulary.main_signal, vocabulary.max_result_age_hours
    last_h = history.series[name].hours[-1] if name in history.series else -math.inf
    if last_h < -max_age_h:
        raise InvalidRequest(
            "history.measurements",
            f"no usable {name} result in the {max_age_h:g} h up to as_of; add one, or check as_of "
            "(by default, now)",
        )
    if history.treatments_known_since_h is not None and last_h < history.treatments_known_since_h:
        raise InvalidRequest(
            "history.treatments_known_since",
            f"no {name} result since this time; add one, or give the times of earlier treatments",
        )


def _hours(request: ForecastRequest) -> Floats:
    if request.at_hours is not None:
        return np.array(request.at_hours)
    steps = request.horizon_hours / request.step_hours - 1e-9
    if steps > MAX_POINTS - 1:
        problem = f"gives more than the limit of {MAX_POINTS} points; take a longer step"
        raise InvalidRequest("step_hours", problem)
    # The horizon is the last point, even where the step does not divide it.
    step_h = min(request.step_hours, request.horizon_hours)
    counts = np.arange(max(math.ceil(steps), 1) + 1, dtype=np.float64)
    hours: Floats = (counts * step_h).round(9)
    hours[-1] = request.horizon_hours
    return hours


def _signals(
    request: ForecastRequest, thresholds: list[Threshold], vocabulary: Vocabulary
) -> tuple[str, ...]:
    asked = request.signals or [vocabulary.main_signal]
    for index, name in enumerate(asked):
        _signal(name, f"signals[{index}]", vocabulary)
    return tuple(dict.fromkeys([*asked, *(threshold.signal for threshold in thresholds)]))


def _signal(name: str, path: str, vocabulary: Vocabulary) -> Signal:
    if name not in vocabulary.signals:
        known = ", ".join(vocabulary.signals)
        raise InvalidRequest(path, f"not a signal of this model; give one of {known}")
    return vocabulary.signals[name]


def _threshold(
    vocabulary: Vocabulary,
    display: Mapping[str, DisplayUnit],
    weight_kg: float | None,
    limit: Limit,
    path: str,
) -> Threshold:
    signal = _signal(limit.signal, f"{path}.signal", vocabulary)
    try:
        factor = unit_factor(limit.signal, signal, limit.unit, weight_kg)
    except Unusable as fault:
        raise fault.refusal(path) from None
    if not is_level(signal, limit.unit):
        raise InvalidRequest(f"{path}.unit", f"must be a rate, such as {signal.unit}")
    level = factor * (limit.above or limit.below or 0.0)
    stated = round(level * display[limit.signal].per_unit, 9)
    return Threshold(limit.signal, level, limit.above is not None, stated)

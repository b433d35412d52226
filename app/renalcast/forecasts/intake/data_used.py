"""The account of what a forecast rests on, and of what was assumed."""

from collections.abc import Iterator

from renalcast.clinical.history import History, Patient
from renalcast.clinical.kidneys import TYPICAL_AGE_YEARS, TYPICAL_WEIGHT_KG, about_kidneys
from renalcast.clinical.plans import Plan
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.answer import DataUsed, LastResult
from renalcast.forecasts.intake.measurements import Measurements

_WEIGHT_UNKNOWN = f"Weight is unknown, and modelled as {TYPICAL_WEIGHT_KG:g} kg."
_AGE_UNKNOWN = f"Age is unknown, and modelled as {TYPICAL_AGE_YEARS:g} years."
_INTENSITY_WORDS = {
    "effluent_ml_kg_h": "effluent of {:g} mL/kg/h",
    "blood_flow_ml_min": "blood flow of {:g} mL/min",
    "amount": "amount of {:g}",
}


def first_used_h(history: History, vocabulary: Vocabulary, signal: str | None = None) -> float:
    """Results before this hour inform the baseline only. The default signal is the main one."""
    if signal and vocabulary.signals[signal].collected and history.collected_since_h is not None:
        return history.collected_since_h
    since_h = history.treatments_known_since_h
    return -vocabulary.window_hours if since_h is None else max(since_h, -vocabulary.window_hours)


def account(
    history: History,
    measurements: Measurements,
    plans: tuple[Plan, ...],
    vocabulary: Vocabulary,
    assumed: list[str],
) -> DataUsed:
    counts: dict[str, int] = {}
    last_results: dict[str, LastResult] = {}
    for name, series in history.series.items():
        first_h = first_used_h(history, vocabulary, name)
        counts[name] = len(series) - int(series.hours.searchsorted(first_h))
        unit = measurements.display[name]
        last_results[name] = {
            "time": measurements.last_time(name).isoformat(),
            "value": round(float(series.values[-1]) * unit.per_unit, 6),
            "unit": unit.name,
            "age_hours": round(abs(float(series.hours[-1])), 3),
        }
    recent = [run for run in history.treatments if run.end_h >= -vocabulary.window_hours]
    runs = recent + [run for plan in plans for run in plan.treatments]
    runs += [rule.then for plan in plans for rule in plan.rules if rule.then]
    unstated = {run.kind for run in runs if run.intensity is None}
    unknowns = _unknowns(history.patient) if about_kidneys(vocabulary) else ()
    return {
        "results": counts,
        "treatments": len(recent),
        "last_results": last_results,
        "assumed": [*assumed, *unknowns, *_usual_intensities(unstated, vocabulary)],
    }


def _unknowns(patient: Patient) -> Iterator[str]:
    if patient.weight_kg is None:
        yield _WEIGHT_UNKNOWN
    if patient.age_years is None:
        yield _AGE_UNKNOWN
    if patient.sex is None:
        yield "Sex is unknown, and modelled as between female and male."
    if patient.esrd is None:
        yield "ESRD is not stated, and the patient is modelled as not having it."


def _usual_intensities(names: set[str], vocabulary: Vocabulary) -> Iterator[str]:
    for name, kind in vocabulary.treatments.items():
        if name in names and kind.intensity:
            usual = _INTENSITY_WORDS[kind.intensity].format(kind.usual_intensity)
            yield f"Where no intensity is stated, {kind.label} has the usual {usual}."

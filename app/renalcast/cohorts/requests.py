"""What an EHR would have posted about a stay, so that cohorts go through the code that serves."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from renalcast.clinical.history import History, Series, Treatment
from renalcast.clinical.kidneys import CREATININE, about_kidneys
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.stay import Stay
from renalcast.forecasts.request import ForecastRequest, parse_request

# A cohort has hours and no dates, so every stay begins at the same made-up time.
STAY_BEGINS = datetime(2100, 1, 1, tzinfo=UTC)

Json = dict[str, Any]


def request_at(
    stay: Stay,
    hour: float,
    vocabulary: Vocabulary,
    *,
    plans: Sequence[Mapping[str, Any]] | None = None,
    hindsight_h: float = 0.0,
    **options: Any,
) -> ForecastRequest:
    """The request at `hour` of a stay. `plans` and `options` are fields of the request's body.

    Of results older than the model's window, only the main signal's are sent, for the baseline.
    `hindsight_h` also sends what happened that long afterwards, which a forecast leaves out.
    """
    history, last_h = stay.history, hour + hindsight_h
    measurements: list[Json] = []
    for name, signal in vocabulary.signals.items():
        if name in history.series:
            main = name == vocabulary.main_signal
            first_h = -float("inf") if main else hour - vocabulary.window_hours
            measurements += _entries(
                name, signal.unit, history.series[name].between(first_h, last_h)
            )
    treatments = [
        {
            **_dosed(run, vocabulary),
            "start": _time(run.start_h),
            "end": None if run.end_h > last_h else _time(run.end_h),
        }
        for run in history.treatments
        if run.start_h <= last_h
    ]
    known_since_h = _known_since_h(stay, hour, vocabulary)
    return parse_request(
        {
            "patient": _patient(stay.patient_id, history, vocabulary),
            "as_of": _time(hour),
            "history": {
                "measurements": measurements,
                "treatments": treatments,
                "treatments_known_since": None if known_since_h is None else _time(known_since_h),
            },
            "plans": plans,
            **options,
        }
    )


def treatment_given(stay: Stay, hour: float, horizon_h: float, vocabulary: Vocabulary) -> Json:
    """The plan that was in fact followed after `hour`. A dose at `hour` itself is history."""
    treatments = []
    for run in stay.history.treatments:
        if run.end_h > hour + 1e-9 and run.start_h < hour + horizon_h:
            start_h = max(run.start_h, hour)
            timing = {
                "start_hours": start_h - hour,
                "duration_hours": round(run.end_h - start_h, 9),
            }
            treatments.append(_dosed(run, vocabulary) | timing)
    return {"name": "as given", "treatments": treatments}


def _known_since_h(stay: Stay, hour: float, vocabulary: Vocabulary) -> float | None:
    """Dialysis at unknown times may have come before any result, so only the latest is trusted."""
    since_h = stay.history.treatments_known_since_h
    if not stay.untimed_dialysis and (since_h is None or since_h <= hour):
        return since_h
    series = stay.history.series.get(vocabulary.main_signal)
    known = series.between(-float("inf"), hour) if series else None
    return float(known.hours[-1]) if known else hour


def _patient(patient_id: str, history: History, vocabulary: Vocabulary) -> Json:
    patient = history.patient
    details: Json = {
        "id": patient_id,
        "age_years": patient.age_years,
        "sex": patient.sex,
        "weight_kg": patient.weight_kg,
        "esrd": patient.esrd,
        "admitted_at": _time(history.admitted_h or 0.0),
        "covariates": dict(patient.covariates),
    }
    if patient.baseline_creatinine_mg_dl and about_kidneys(vocabulary):
        unit = vocabulary.signals[CREATININE].unit
        details["baseline_creatinine"] = {"value": patient.baseline_creatinine_mg_dl, "unit": unit}
    return details


def _entries(name: str, unit: str, series: Series) -> Iterator[Json]:
    starts_h = None if series.starts_h is None else series.starts_h.tolist()
    for n, (hour, value) in enumerate(
        zip(series.hours.tolist(), series.values.tolist(), strict=True)
    ):
        entry = {"time": _time(hour), "signal": name, "value": value, "unit": unit}
        if starts_h:
            entry["start"] = _time(starts_h[n])
        yield entry


def _dosed(run: Treatment, vocabulary: Vocabulary) -> Json:
    kind = vocabulary.treatments.get(run.kind)
    if kind is None or kind.intensity is None or run.intensity is None:
        return {"kind": run.kind}
    return {"kind": run.kind, kind.intensity: run.intensity}


@lru_cache(maxsize=4096)
def _time(hour: float) -> str:
    """Cached, since the requests made along one stay repeat most of its times."""
    return (STAY_BEGINS + timedelta(hours=hour)).isoformat()

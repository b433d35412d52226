"""What is to be forecast: moments in each stay, and the results that followed them.

A table of targets has a row for each result. The rows of one `stay` and `origin_h` come from one
request, and `plan` says which of its plans they answer.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from renalcast.clinical.history import Floats, History, Series
from renalcast.clinical.kdigo import stage_aki
from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.urine import charted_until
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.stay import Stay

AS_GIVEN = "as given"
FIRST_HORIZON_H = 3.0
LAST_HORIZON_H = 72.0
# Results drawn in quick succession would count one moment several times.
ORIGIN_GAP_H = 6.0
# A collected signal is scored as its mean rate over this long, if most of that time is charted.
COLLECTION_H = 6.0
CHARTED_SHARE = 0.75
ILL_ABOVE_MG_DL = 2.0
# A result still bears the mark of a treatment that ended this long before the forecast.
RECENT_TREATMENT_H = 48.0

SCHEMA: dict[str, Any] = {
    "person": pl.String,
    "stay": pl.String,
    "origin_h": pl.Float64,
    "plan": pl.String,
    "signal": pl.String,
    "horizon_h": pl.Float64,
    "observed": pl.Float64,
    "last_value": pl.Float64,
    # The line through the last two results, carried on.
    "trend": pl.Float64,
    # No other result of this signal came between, on which doctors could have acted.
    "is_next": pl.Boolean,
    # The kind of the latest treatment from `RECENT_TREATMENT_H` before the forecast to the result.
    "treatment": pl.String,
    "ill": pl.Boolean,
    "sex": pl.String,
    "age_years": pl.Float64,
    "stage": pl.String,
}
FORECAST = ["stay", "origin_h"]
TARGET = [*FORECAST, "plan", "signal", "horizon_h"]


@dataclass(frozen=True, slots=True)
class Origin:
    """A moment to forecast from. Nothing after `trusted_until_h` is scored."""

    stay: Stay
    hour: float
    trusted_until_h: float = math.inf


def origin_hours(stay: Stay, vocabulary: Vocabulary, until_h: float = math.inf) -> list[float]:
    """The results of the main signal to forecast from, chosen without a look at later values."""
    results_h = stay.history.series[vocabulary.main_signal].between(-math.inf, until_h).hours
    hours: list[float] = []
    for hour in results_h.tolist():
        if not hours or hour >= hours[-1] + ORIGIN_GAP_H:
            hours.append(hour)
    return [hour for hour in hours if hour + FIRST_HORIZON_H <= results_h[-1]]


def drawn_by_lot(count: int, limit: int, seed: int) -> list[int]:
    """Up to `limit` positions among `count`, in order."""
    return sorted(np.random.default_rng(seed).permutation(count)[:limit].tolist())


def targets_of(
    origins: Iterable[Origin], vocabulary: Vocabulary, horizon_h: float = LAST_HORIZON_H
) -> pl.DataFrame:
    """Every result from `FIRST_HORIZON_H` to `horizon_h` after each origin."""
    rows = (row for origin in origins for row in _rows(origin, vocabulary, horizon_h))
    return pl.DataFrame(rows, SCHEMA)


def patient_at(stay: Stay, hour: float, vocabulary: Vocabulary) -> dict[str, Any]:
    """The columns that describe a patient at the time of a forecast."""
    patient, known = stay.history.patient, stay.history.as_of(hour)
    stage = ill = None
    if about_kidneys(vocabulary):
        found = stage_aki(known).stage
        stage = "ESRD" if patient.esrd else None if found is None else str(found)
        ill = bool(known.series[vocabulary.main_signal].values[-1] > ILL_ABOVE_MG_DL)
    return {
        "person": stay.person_id,
        "stay": stay.patient_id,
        "origin_h": hour,
        "ill": ill,
        "sex": patient.sex,
        "age_years": patient.age_years,
        "stage": stage,
    }


def last_value(series: Series, hour: float) -> float | None:
    """The latest result by `hour`; for a collected signal, the rate over its last stretch."""
    known = series.between(-math.inf, hour)
    if not known:
        return None
    if known.starts_h is None:
        return float(known.values[-1])
    volume, charted_h = np.diff(charted_until(known, known.hours[-1] - np.array([COLLECTION_H, 0])))
    return float(volume[0] / charted_h[0])


def _rows(origin: Origin, vocabulary: Vocabulary, horizon_h: float) -> Iterator[dict[str, Any]]:
    history, hour = origin.stay.history, origin.hour
    patient = patient_at(origin.stay, hour, vocabulary)
    reach_h = min(horizon_h, origin.trusted_until_h - hour)
    for name, signal in vocabulary.signals.items():
        series = history.series.get(name)
        if series is None or (last := last_value(series, hour)) is None:
            continue
        ahead_h, values = _results_ahead(series.counted_from(hour), reach_h)
        trends = np.clip(last + _slope(series, hour) * ahead_h, *signal.plausible)
        for rank, ahead in enumerate(ahead_h.tolist()):
            if ahead >= FIRST_HORIZON_H:
                yield {
                    **patient,
                    "plan": AS_GIVEN,
                    "signal": name,
                    "horizon_h": ahead,
                    "observed": values[rank],
                    "last_value": last,
                    "trend": trends[rank],
                    "is_next": rank == 0,
                    "treatment": _latest_kind(history, hour, hour + ahead),
                }


def _results_ahead(series: Series, reach_h: float) -> tuple[Floats, Floats]:
    """The hours and values after hour 0. Results of one instant count as their mean."""
    if series.starts_h is None:
        later = series.between(1e-9, reach_h + 1e-9)
        hours, position = np.unique(later.hours.round(6), return_inverse=True)
        return hours, np.bincount(position, later.values) / np.bincount(position)
    edges_h = np.arange(0, reach_h + 1e-9, COLLECTION_H)
    volume, charted_h = np.diff(charted_until(series, edges_h))
    kept = charted_h >= CHARTED_SHARE * COLLECTION_H
    return edges_h[1:][kept] - COLLECTION_H / 2, volume[kept] / charted_h[kept]


def _slope(series: Series, hour: float) -> float:
    """Per hour, from the latest result back to one that is at least `ORIGIN_GAP_H` older."""
    known = series.between(-math.inf, hour)
    earlier = known.between(-math.inf, known.hours[-1] - ORIGIN_GAP_H)
    if not earlier or series.starts_h is not None:
        return 0.0
    return float((known.values[-1] - earlier.values[-1]) / (known.hours[-1] - earlier.hours[-1]))


def _latest_kind(history: History, origin_h: float, result_h: float) -> str | None:
    since_h = origin_h - RECENT_TREATMENT_H
    runs = (run for run in reversed(history.treatments) if run.start_h < result_h)
    return next((run.kind for run in runs if run.end_h > since_h), None)

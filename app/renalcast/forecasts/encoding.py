"""From a clinical history to the engine's trace. Training and serving both come through here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp.clearance import LEAD_IN_HOURS
from renalcast.cgp.dosing import Dosing, Run
from renalcast.cgp.layout import Layout
from renalcast.cgp.traces import Trace
from renalcast.clinical.history import Floats, History, Series, Treatment
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.forecasts.covariates import covariates
from renalcast.forecasts.intake.data_used import first_used_h

# A signal with more results than this in the window is thinned to about as many.
MAX_RESULTS = 96
# What assay noise alone can add to a change between two results, as a share of the first.
NOISE_ALLOWANCE = 0.15


@dataclass(frozen=True, slots=True)
class Encoded:
    trace: Trace
    # Each row's index in its signal's series.
    sources: NDArray[np.intp]
    thinned: tuple[str, ...]

    def results(self, rows: list[int], layout: Layout) -> list[tuple[str, int]]:
        """The signal of each of the trace's `rows`, and its index in that signal's series."""
        return [(layout.signals[self.trace.signals[row]], int(self.sources[row])) for row in rows]


class _Results(NamedTuple):
    known_h: Floats
    hours: Floats
    values: Floats
    noise_scales: Floats
    sources: NDArray[np.intp]


def encode(
    history: History, vocabulary: Vocabulary, layout: Layout, known_by_h: float = 0.0
) -> Encoded:
    """Training predicts results from `known_by_h` on, so covariates read none after it."""
    rows, signals, trusted, thinned = [], [], [], []
    for index, name in enumerate(layout.signals):
        series, signal = history.series.get(name), vocabulary.signals[name]
        first_h = first_used_h(history, vocabulary, name)
        if series is None or (first := int(series.hours.searchsorted(first_h))) == len(series):
            continue
        if series.starts_h is not None:
            own = _pooled(series, series.starts_h, first, layout.spec.cell_hours, layout.window_h)
        else:
            own = _thinned(series, first, layout.window_h)
            if len(own.hours) < len(series) - first:
                thinned.append(name)
        rows.append(own)
        signals.append(np.full(len(own.hours), index))
        trusted.append(_trusted(own, signal))
    known_h, hours, values, noise_scales, sources = map(np.concatenate, zip(*rows, strict=True))
    order = known_h.argsort(kind="stable")
    trace = Trace(
        known_h=known_h[order],
        hours=hours[order],
        signals=np.concatenate(signals)[order],
        values=values[order],
        noise_scales=noise_scales[order],
        trusted=np.concatenate(trusted)[order],
        dosing=dosing_of(history.treatments, vocabulary),
        covariates=covariates(history, vocabulary, layout.covariates, known_by_h),
        admitted_h=-math.inf if history.admitted_h is None else history.admitted_h,
    )
    return Encoded(trace, sources[order], tuple(thinned))


def dosing_of(treatments: Iterable[Treatment], vocabulary: Vocabulary) -> Dosing:
    """A dose given at an instant becomes a run, so one just before `as_of` carries over."""
    kinds = list(vocabulary.treatments)
    earliest_h = -vocabulary.window_hours - LEAD_IN_HOURS
    runs = []
    for treatment in treatments:
        kind = vocabulary.treatments[treatment.kind]
        acts_h = kind.acts_for_hours
        end_h = treatment.end_h if acts_h is None else treatment.start_h + acts_h
        if end_h > max(treatment.start_h, earliest_h):
            intensity = kind.usual_intensity if treatment.intensity is None else treatment.intensity
            dose = (intensity / kind.usual_intensity) ** kind.intensity_power
            start_h = max(treatment.start_h, earliest_h)
            runs.append(Run(kinds.index(treatment.kind), start_h, end_h, dose))
    return Dosing.from_runs(runs, len(kinds), vocabulary.one_treatment_at_a_time)


def _thinned(series: Series, first: int, window_h: float) -> _Results:
    """All results if they are few; else the median one of each slot of time, and the latest."""
    sources = np.arange(first, len(series))
    if len(sources) > MAX_RESULTS:
        earlier = sources[:-1]
        slots = (series.hours[earlier] // (window_h / MAX_RESULTS)).astype(int)
        _, starts, counts = np.unique(slots, return_index=True, return_counts=True)
        by_value = earlier[np.lexsort((series.values[earlier], slots))]
        sources = np.append(by_value[starts + counts // 2], sources[-1])
    hours = series.hours[sources]
    return _Results(hours, hours, series.values[sources], np.ones(len(hours)), sources)


def _pooled(
    series: Series, starts_h: Floats, first: int, cell_h: float, window_h: float
) -> _Results:
    """The mean rate over the spans that end in each cell. Little charted time counts for less."""
    ends_h, lengths_h = series.hours[first:], series.hours[first:] - starts_h[first:]
    cells = np.ceil(ends_h / cell_h)
    lasts = np.flatnonzero(np.append(cells[1:] != cells[:-1], True))
    firsts = np.append(0, lasts[:-1] + 1)
    spans = np.stack(
        [lengths_h, lengths_h * series.values[first:], lengths_h * (ends_h - lengths_h / 2)]
    )
    charted_h, volume, moment = np.add.reduceat(spans, firsts, axis=1)
    middles_h = np.maximum(moment / charted_h, -window_h)
    noise_scales = np.maximum(cell_h / charted_h, 1.0)
    return _Results(ends_h[lasts], middles_h, volume / charted_h, noise_scales, lasts + first)


def _trusted(rows: _Results, signal: Signal) -> NDArray[np.bool_]:
    """The latest result is believed if it is the only one, or a worsening the body can produce."""
    trusted = np.zeros(len(rows.hours), bool)
    if len(trusted) == 1:
        trusted[0] = True
    elif fastest := signal.fastest_worsening_per_day:
        (earlier_h, latest_h), (earlier, latest) = rows.hours[-2:], rows.values[-2:]
        worsening = (latest - earlier) * math.copysign(1, fastest)
        allowed = abs(fastest) * (latest_h - earlier_h) / 24 + NOISE_ALLOWANCE * abs(earlier)
        trusted[-1] = 0 <= worsening <= allowed
    return trusted

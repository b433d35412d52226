"""What a doctor could see at a moment, and the features of it that the hazards read."""

from dataclasses import dataclass

import numpy as np

from renalcast.cgp.layout import Layout
from renalcast.clinical.history import Floats, History, Series

# A collected signal is judged by its mean over this long, since one hour of it says little.
COLLECTED_OVER_HOURS = 6.0
# In standard deviations of the training data. Beyond the limit, hazards stay level.
BENDS = np.array([-1.5, 0.0, 1.0, 2.0])
LIMIT = 4.0
RESULT_AGES_H = np.array([3.0, 8.0, 14.0, 26.0])
RUN_LENGTHS_H = np.array([0.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 24.0])
RESTS_H = np.array([0.0, 3.0, 6.0, 18.0, 40.0, 72.0])


@dataclass(slots=True)
class Chart:
    """Its last axis is n moments of one patient, or n paths at one moment. NaN means none."""

    # Each signal's latest result on its link's scale, and its age: (S, n).
    latest: Floats
    ages_h: Floats
    # The main signal's result before the latest: (n,).
    previous: Floats
    # How long each kind has been running, and how long ago it last ended: (K, n).
    running_h: Floats
    rested_h: Floats
    esrd: bool


def merged_runs(history: History, kind: str) -> tuple[Floats, Floats]:
    """The starts and ends of one kind's runs, with those that touch made one."""
    starts_h: list[float] = []
    ends_h: list[float] = []
    for run in history.treatments:
        if run.kind == kind and ends_h and run.start_h <= ends_h[-1]:
            ends_h[-1] = max(ends_h[-1], run.end_h)
        elif run.kind == kind:
            starts_h.append(run.start_h)
            ends_h.append(run.end_h)
    return np.array(starts_h), np.array(ends_h)


def chart_at(history: History, hours: Floats, layout: Layout, main: int) -> Chart:
    """Results up to each hour, and treatment until just before it."""
    latest, ages_h = np.full((2, len(layout.signals), len(hours)), np.nan)
    previous = np.full(len(hours), np.nan)
    for signal, name in enumerate(layout.signals):
        if (series := history.series.get(name)) is None:
            continue
        rows = series.hours.searchsorted(hours, "right") - 1
        age_h = hours - series.hours[rows]
        unknown = np.where((rows >= 0) & (age_h <= layout.window_h), 0.0, np.nan)
        values = layout.on_link_scale(as_judged(series), signal)
        latest[signal], ages_h[signal] = values[rows] + unknown, age_h + unknown
        if signal == main:
            previous = values[np.maximum(rows - 1, 0)] + unknown

    running_h, rested_h = np.full((2, len(layout.kinds), len(hours)), np.nan)
    for name in {run.kind for run in history.treatments}:
        kind, (starts_h, ends_h) = layout.kinds.index(name), merged_runs(history, name)
        rows = starts_h.searchsorted(hours) - 1
        begun, since_end_h = rows >= 0, hours - ends_h[rows]
        np.copyto(running_h[kind], hours - starts_h[rows], where=begun & (since_end_h <= 0))
        np.copyto(rested_h[kind], since_end_h, where=begun & (since_end_h > 0))
    return Chart(latest, ages_h, previous, running_h, rested_h, bool(history.patient.esrd))


def as_judged(series: Series) -> Floats:
    if series.starts_h is None:
        return series.values
    lengths_h = series.hours - series.starts_h
    totals = np.zeros((2, len(series) + 1))
    np.cumsum([lengths_h * series.values, lengths_h], axis=1, out=totals[:, 1:])
    firsts = series.hours.searchsorted(series.hours - COLLECTED_OVER_HOURS, "right")
    volume, charted_h = totals[:, 1:] - totals[:, firsts]
    return np.asarray(np.maximum(volume, 0) / charted_h)


def latest_judged(series: Series) -> float:
    return float(as_judged(series)[-1])


def n_features_of_treatment(n_kinds: int) -> int:
    return len(RUN_LENGTHS_H) + len(RESTS_H) + n_kinds


def features(
    chart: Chart, centres: Floats, spreads: Floats, correlations: Floats | float, main: int
) -> Floats:
    """(F, n): the constant first, and those of treatment last.

    Steps in time are cumulative, so that shrinking them smooths the hazard.
    """
    missing = np.isnan(chart.latest)
    scores = (chart.latest - centres[:, None]) / spreads[:, None]
    scores[missing] = 0.0
    # Doctors may know what a request leaves out, so it is guessed from the main signal.
    scores += missing * np.multiply.outer(correlations, scores[main])
    scores = np.minimum(np.maximum(scores, -LIMIT), LIMIT)
    bends = np.maximum((scores - BENDS[:, None, None]) * np.copysign(1, BENDS)[:, None, None], 0)
    trend = np.tanh((chart.latest[main] - chart.previous) / spreads[main])
    trend[missing[main]] = 0.0
    running_h, rested_h = np.fmin.reduce(chart.running_h), np.fmin.reduce(chart.rested_h)
    constants = np.ones((2, len(trend)))
    constants[1] = chart.esrd
    return np.concatenate(
        [
            constants,
            scores,
            np.concatenate(bends),
            missing,
            np.log1p(np.fmax(chart.ages_h, 0.0)) / 2,
            trend[None],
            chart.ages_h[main] >= RESULT_AGES_H[:, None],
            running_h >= RUN_LENGTHS_H[:, None],
            (rested_h >= RESTS_H[:, None]) & np.isnan(running_h),
            chart.rested_h == rested_h,
        ]
    )

"""The marked point process's other terms: when doctors measure, start and stop, given the chart.

Each hazard is log-linear in the chart's features, and constant between events and whole hours.
A dose given at the very time of a result is a mark of that result, so it has a chance instead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from renalcast.cgp.layout import Floats, Layout
from renalcast.clinical.history import History
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.policy.chart import Chart, chart_at, features, merged_runs

# Per hour. No record resolves anything faster.
MAX_LOG_HAZARD = 3.0
# A long record is cut more coarsely than by the hour.
MAX_GRID_HOURS = 2_000


class Terms(NamedTuple):
    """One row for each kind (K, n), or for `measure` each signal (S, n)."""

    start: Floats
    stop: Floats
    dose: Floats
    measure: Floats


class Rows(NamedTuple):
    """A record as spans in time order. A span of no length is a result at which to give a dose."""

    starts_h: Floats
    ends_h: Floats
    chart: Chart
    # Whether each term's event ended the span, and its hours (or one chance) at risk: (terms, n).
    events: NDArray[np.bool_]
    exposures: Floats


@dataclass(frozen=True)
class Process:
    """The events that a recipe's records can hold."""

    vocabulary: Vocabulary
    layout: Layout

    @cached_property
    def main(self) -> int:
        return self.layout.signals.index(self.vocabulary.main_signal)

    @cached_property
    def is_dose(self) -> NDArray[np.bool_]:
        return np.array([bool(k.acts_for_hours) for k in self.vocabulary.treatments.values()])

    @cached_property
    def is_continuous(self) -> NDArray[np.bool_]:
        return np.array([kind.continuous for kind in self.vocabulary.treatments.values()])

    @property
    def n_terms(self) -> int:
        return 3 * len(self.layout.kinds) + len(self.layout.signals)

    def terms(self, stacked: NDArray[np.generic]) -> Terms:
        """Views of an array whose first axis holds every term."""
        n = len(self.layout.kinds)
        parts = stacked[:n], stacked[n : 2 * n], stacked[2 * n : 3 * n], stacked[3 * n :]
        return Terms(*parts)  # type: ignore[arg-type]

    def chart(self, history: History, hours: Floats) -> Chart:
        return chart_at(history, hours, self.layout, self.main)

    def rows(self, history: History, first_h: float, last_h: float) -> Rows:
        """A run that ends at `last_h` was not stopped: the record ends there."""
        layout = self.layout
        runs = [merged_runs(history, kind) for kind in layout.kinds]
        results_h = [
            history.series[name].hours if name in history.series else np.empty(0)
            for name in layout.signals
        ]
        grid_h = np.arange(first_h, last_h, max(1.0, (last_h - first_h) / MAX_GRID_HOURS))
        changes_h = [hours for run in runs for hours in run]
        cuts_h = np.unique(np.concatenate([grid_h, [last_h], *results_h, *changes_h]))
        cuts_h = cuts_h[(cuts_h >= first_h) & (cuts_h <= last_h)]
        marks_h = np.intersect1d(results_h[self.main], cuts_h) if self.is_dose.any() else cuts_h[:0]
        edges_h = np.sort(np.concatenate([cuts_h, marks_h]))
        starts_h, ends_h = edges_h[:-1], edges_h[1:]
        lengths_h = ends_h - starts_h
        chart = self.chart(history, starts_h + lengths_h / 2)

        events = np.zeros((self.n_terms, len(ends_h)))
        exposures = np.zeros_like(events)
        happened, at_risk, running = self.terms(events), self.terms(exposures), chart.running_h >= 0
        at_risk.start[:], at_risk.stop[:] = lengths_h * ~running, lengths_h * running
        at_risk.dose[self.is_dose], at_risk.measure[:] = lengths_h == 0, lengths_h
        for kind, (begun_h, ended_h) in enumerate(runs):
            if len(begun_h):
                happened.start[kind] = happened.dose[kind] = _among(ends_h, begun_h)
                happened.stop[kind] = _among(ends_h, ended_h[ended_h < last_h])
                if self.is_dose[kind]:
                    happened.start[kind] *= ~np.isin(ends_h, marks_h)
        for signal, hours in enumerate(results_h):
            happened.measure[signal] = _among(ends_h, hours)
        return Rows(starts_h, ends_h, chart, events * exposures > 0, exposures)


def _among(hours: Floats, rising_h: Floats) -> NDArray[np.bool_]:
    return np.asarray(rising_h.searchsorted(hours, "right") > rising_h.searchsorted(hours))


@dataclass(frozen=True)
class Trail:
    """A record under the policy. Each array has one column for each span."""

    process: Process
    starts_h: Floats
    ends_h: Floats
    # The number of events that the policy expected, and that there were.
    expected: Terms
    happened: Terms

    def chance_of_no_change(self, first_h: float, hours: Floats) -> Floats:
        """The chance that doctors would start nothing, and stop no continuous treatment, from
        `first_h` to each of `hours`, given the results as they came. Its inverse is a weight.
        """
        expected, continuous = self.expected, self.process.is_continuous
        by_span = expected.start.sum(0) + expected.stop[continuous].sum(0)
        at_marks = -np.log1p(-expected.dose).sum(0)
        return np.exp(-self._between(by_span + at_marks, first_h, hours))

    @property
    def surprises(self) -> Floats:
        """How much more treatment each span ended in than the chart explains: dN − λ dt."""
        expected, happened = self.expected, self.happened
        begun = happened.start - expected.start + happened.dose - expected.dose
        ended = (happened.stop - expected.stop)[self.process.is_continuous]
        return np.asarray(begun.sum(0) - ended.sum(0))

    def _between(self, by_span: Floats, first_h: float, hours: Floats) -> Floats:
        if not len(by_span):
            return np.zeros(len(hours))
        edges_h = np.concatenate([self.starts_h[:1], self.ends_h])
        totals = np.concatenate([[0.0], by_span.cumsum()])
        return np.asarray(np.interp(hours, edges_h, totals) - np.interp(first_h, edges_h, totals))


@dataclass(frozen=True)
class Policy:
    """`centres` and `spreads` (S,) standardise results. `coefficients`: (terms, F)."""

    process: Process
    centres: Floats
    spreads: Floats
    coefficients: Floats
    # Of each signal with the main one.
    correlations: Floats | float = 0.0

    def features(self, chart: Chart) -> Floats:
        return features(chart, self.centres, self.spreads, self.correlations, self.process.main)

    def rates(self, chart: Chart) -> Terms:
        """Hazards per hour, and for `dose` the chance at a result of the main signal."""
        return self.process.terms(self._stacked_rates(chart))

    def along(self, history: History, first_h: float, last_h: float) -> Trail:
        """Follow a record over these hours. Each span's hazards read only what came before."""
        process = self.process
        rows = process.rows(history, first_h, last_h)
        expected = process.terms(self._stacked_rates(rows.chart) * rows.exposures)
        return Trail(process, rows.starts_h, rows.ends_h, expected, process.terms(rows.events))

    def _stacked_rates(self, chart: Chart) -> Floats:
        scores = self.coefficients @ self.features(chart)
        rates = np.exp(np.minimum(scores, MAX_LOG_HAZARD))
        chances = expit(np.minimum(self.process.terms(scores).dose, 2 * MAX_LOG_HAZARD))
        self.process.terms(rates).dose[:] = chances
        return np.asarray(rates)

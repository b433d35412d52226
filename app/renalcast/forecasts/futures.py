"""One patient's posterior paths under each plan, at the hours a request needs."""

import math
from collections.abc import Callable

import numpy as np

from renalcast.cgp.compiled import compiled
from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Draws
from renalcast.cgp.paths import Outcome, Paths, Reading
from renalcast.clinical.history import Flags, Floats, History
from renalcast.clinical.plans import Plan, Threshold
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.encoding import dosing_of
from renalcast.forecasts.rollout import Given


class Futures:
    """Every whole hour is followed, so that crossings do not depend on the hours asked for.

    Signals come as (hours, paths), within their plausible range, at whole or asked-for hours.
    """

    def __init__(
        self,
        paths: Paths,
        history: History,
        vocabulary: Vocabulary,
        hours: Floats,
        until_h: float,
        follow: Callable[[Paths, Plan], Given],
    ) -> None:
        """`hours` are those asked for, and `until_h` the last that anything will need.

        `follow` treats each path under a plan that depends on results.
        """
        self.paths, self.history, self.vocabulary = paths, history, vocabulary
        self._follow_plan, self._until_h = follow, until_h
        self.whole_hours = np.arange(math.floor(until_h) + 1.0)
        self._hours = np.array(sorted({*self.whole_hours.tolist(), *hours.tolist()}))
        self._given: dict[Plan, Given] = {}
        self._dosings: dict[Plan, Dosing] = {}
        self._readings: dict[str, Reading] = {}
        self._outcomes: dict[tuple[Plan, str], Outcome] = {}
        self._crossings: dict[tuple[Plan, Threshold], Floats] = {}

    def given(self, plan: Plan) -> Given:
        """For a plan with rules, or usual care."""
        if plan not in self._given:
            self._given[plan] = self._follow_plan(self.paths, plan)
        return self._given[plan]

    def true(self, plan: Plan, signal: str, hours: Floats) -> Draws:
        return self._outcome(plan, signal).true(self._hours.searchsorted(hours))

    def measured(self, plan: Plan, signal: str, hours: Floats) -> Draws:
        """With assay noise."""
        return self._outcome(plan, signal).measured(self._hours.searchsorted(hours))

    def difference(self, plan: Plan, versus: Plan, signal: str, hours: Floats) -> Draws:
        difference = self.true(plan, signal, hours)
        difference -= self.true(versus, signal, hours)
        return difference

    def crossed_by(self, plan: Plan, threshold: Threshold, hours: Floats) -> Floats:
        """The chance of having been beyond the threshold at any time up to each hour."""
        if (first_h := self._crossings.get((plan, threshold))) is None:
            first_h = self._crossings[plan, threshold] = self._first_crossing_h(plan, threshold)
        crossed = first_h <= hours[:, None]
        if any(hour % 1 for hour in hours.tolist()):
            crossed |= threshold.crossed_by(self.measured(plan, threshold.signal, hours))
        chances: Floats = crossed.sum(1) / self.paths.count
        return chances

    def _first_crossing_h(self, plan: Plan, threshold: Threshold) -> Floats:
        signal, hours, dosing = threshold.signal, self.whole_hours, self._dosing(plan)
        first_h = _first_hour(threshold.crossed_by(self.measured(plan, signal, hours)), hours)
        # A path turns where treatment starts or stops, which need not be on a whole hour.
        if turns := [h for h in dosing.edges_h.tolist() if 0 < h < self._until_h and h % 1]:
            hours = np.array(turns)
            at_turns = self._reading(signal, hours).under(dosing, self._bounds(signal)).measured()
            np.minimum(first_h, _first_hour(threshold.crossed_by(at_turns), hours), out=first_h)
        return first_h

    def _outcome(self, plan: Plan, signal: str) -> Outcome:
        if (outcome := self._outcomes.get((plan, signal))) is None:
            if signal not in self._readings:
                self._readings[signal] = self._reading(signal, self._hours)
            outcome = self._readings[signal].under(self._dosing(plan), self._bounds(signal))
            self._outcomes[plan, signal] = outcome
        return outcome

    def _dosing(self, plan: Plan) -> Dosing:
        """The past's treatment, then the plan's."""
        if plan.is_adaptive:
            return self.given(plan).dosing
        if (dosing := self._dosings.get(plan)) is None:
            treatments = (*self.history.treatments, *plan.treatments)
            dosing = self._dosings[plan] = dosing_of(treatments, self.vocabulary)
        return dosing

    def _reading(self, signal: str, hours: Floats) -> Reading:
        return self.paths.at(self.paths.prior.layout.signals.index(signal), hours)

    def _bounds(self, signal: str) -> tuple[float, float]:
        return self.vocabulary.signals[signal].plausible


@compiled
def _first_hour(flags: Flags, hours: Floats) -> Floats:
    """When each path is first flagged, or infinity. flags: (hours, N)."""
    first_h = np.full(flags.shape[1], np.inf)
    for row, hour in enumerate(hours):
        for n in range(len(first_h)):
            first_h[n] = hour if flags[row, n] and hour < first_h[n] else first_h[n]
    return first_h

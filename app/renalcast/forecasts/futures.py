"""One patient's posterior paths under each plan, at the hours a request needs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from renalcast.cgp.dosing import Dosing
from renalcast.cgp.paths import Paths, Reading
from renalcast.clinical.history import Floats, History
from renalcast.clinical.plans import Plan, Threshold
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.encoding import dosing_of
from renalcast.forecasts.rollout import Given

Draws = NDArray[np.float32]


class Course(NamedTuple):
    """A signal without and with assay noise: (hours, paths)."""

    true: Draws
    measured: Draws


class Futures:
    """Every whole hour is followed, so that crossings do not depend on the hours asked for."""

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
        self._follow_plan = follow
        self._given: dict[Plan, Given] = {}
        self.paths, self.history, self.vocabulary = paths, history, vocabulary
        whole_hours = np.arange(math.floor(until_h) + 1.0)
        self.hours = np.concatenate([whole_hours, sorted(set(hours[hours % 1 > 0].tolist()))])
        self._order = self.hours.argsort()
        self._readings: dict[str, Reading] = {}
        self._dosings: dict[Plan, Dosing] = {}
        self._courses: dict[tuple[Plan, str], Course] = {}

    def rows(self, hours: Floats) -> NDArray[np.intp]:
        return self._order[self.hours.searchsorted(hours, sorter=self._order)]

    def given(self, plan: Plan) -> Given:
        """For a plan with rules, or usual care."""
        if plan not in self._given:
            self._given[plan] = self._follow_plan(self.paths, plan)
        return self._given[plan]

    def dosing(self, plan: Plan) -> Dosing:
        """The past's treatment, then the plan's."""
        if plan.rules or plan.usual_care:
            return self.given(plan).dosing
        if plan not in self._dosings:
            treatments = (*self.history.treatments, *plan.treatments)
            self._dosings[plan] = dosing_of(treatments, self.vocabulary)
        return self._dosings[plan]

    def course(self, plan: Plan, signal: str) -> Course:
        """At `self.hours`."""
        key = plan, signal
        if key not in self._courses:
            if signal not in self._readings:
                self._readings[signal] = self._reading(signal, self.hours)
            self._courses[key] = self._follow(self._readings[signal], plan, signal)
        return self._courses[key]

    def crossed_by(self, plan: Plan, threshold: Threshold, hours: Floats) -> Floats:
        """The chance of having been beyond the threshold at any time up to each hour."""
        beyond = threshold.crossed_by(self.course(plan, threshold.signal).measured)
        last_h = float(hours.max())
        # Counting down in bytes finds each path's first crossing far faster than argmax does.
        never = math.floor(last_h) + 1
        first_h = never - (beyond[:never] * np.arange(never, 0, -1, dtype=np.uint8)[:, None]).max(0)
        # A path turns where treatment starts or stops, which need not be on a whole hour.
        edges = self.dosing(plan).edges_h.tolist()
        edges_h = np.array([hour for hour in edges if 0 < hour < last_h and hour % 1])
        if len(edges_h):
            turns = self._follow(self._reading(threshold.signal, edges_h), plan, threshold.signal)
            at_turns_h = np.where(threshold.crossed_by(turns.measured), edges_h[:, None], np.inf)
            first_h = np.minimum(first_h, at_turns_h.min(0))
        crossed = (first_h <= hours[:, None]) | beyond[self.rows(hours)]
        chances: Floats = crossed.sum(1) / self.paths.count
        return chances

    def _reading(self, signal: str, hours: Floats) -> Reading:
        return self.paths.at(self.paths.prior.layout.signals.index(signal), hours)

    def _follow(self, reading: Reading, plan: Plan, signal: str) -> Course:
        lowest, highest = self.vocabulary.signals[signal].plausible
        outcome = reading.under(self.dosing(plan))
        return Course(*(values.clamp_(lowest, highest).numpy() for values in outcome))

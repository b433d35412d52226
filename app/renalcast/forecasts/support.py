"""Positivity: how much the training data held that was like a plan, in a patient like this."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import Floats, Treatment
from renalcast.clinical.plans import Plan
from renalcast.forecasts.answer import Support
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case
from renalcast.forecasts.wording import treatment_noun
from renalcast.policy.chart import latest_judged
from renalcast.policy.experience import (
    ENOUGH_TREATED_STAYS,
    WAIT_SHARE,
    intensity_bins,
    length_bins,
    level_bins,
)
from renalcast.policy.model import Policy

USUAL, UNUSUAL, UNSEEN = range(3)
ENOUGH_ALIKE_STAYS = 10
# Chances under the policy, within the span, below which a course is unusual or unseen.
RARE, NEXT_TO_NEVER = 0.05, 0.001
# The policy is asked about this share of the model's window, in so many steps.
SPAN_SHARE, SPAN_STEPS = 1 / 4, 8
# The wait from one result to the next is followed over that span in finer ones.
GAP_STEPS = 256


class Finding(NamedTuple):
    level: int
    sentence: str


def support(checkpoint: Checkpoint, case: Case, futures: Futures) -> list[Support]:
    """One for each of the case's plans."""
    noun = treatment_noun(case.vocabulary)
    if checkpoint.policy is None or not checkpoint.experience.stays[0]:
        reason = f"This model has seen no stays with {noun} on record, or known to be without it."
        return [{"level": "unseen", "reason": reason} for _ in case.plans]
    judge = _Judge(checkpoint, checkpoint.policy, case, futures)
    return [_verdict(list(judge.findings(plan))) for plan in case.plans]


def _verdict(findings: list[Finding]) -> Support:
    """The first doubt, and the gravest. With no doubt, the first thing that speaks for the plan."""
    doubts = [finding for finding in findings if finding.level] or findings
    gravest = max(doubts, key=lambda finding: finding.level)
    reason = " ".join(dict.fromkeys([doubts[0].sentence, gravest.sentence]))
    if gravest.level == USUAL:
        return {"level": "usual", "reason": reason}
    return {"level": "unseen" if gravest.level == UNSEEN else "unusual", "reason": reason}


def _stays(count: float, held: str) -> Finding:
    if not count:
        return Finding(UNSEEN, f"No training stay {held}.")
    counted = f"{count:,.0f} training stay{'s' * bool(count > 1)} {held}."
    if count < ENOUGH_ALIKE_STAYS:
        return Finding(UNUSUAL, f"Only {counted}")
    return Finding(USUAL, counted)


def _chance(chance: float, did: str, hours: float) -> Finding:
    level = UNSEEN if chance < NEXT_TO_NEVER else UNUSUAL if chance < RARE else USUAL
    share = "under 1%" if chance < 0.01 else f"about {chance:.0%}"
    who = "With a chart like this, the doctors in the training data"
    return Finding(level, f"{who} {did} {hours:.3g} h in {share} of cases.")


class _Judge:
    def __init__(self, checkpoint: Checkpoint, policy: Policy, case: Case, futures: Futures):
        self._policy, self._seen = policy, checkpoint.experience
        self._case, self._futures = case, futures
        self._layout, self._kinds = policy.process.layout, case.vocabulary.treatments
        self._main, self._noun = case.vocabulary.main_signal, treatment_noun(case.vocabulary)
        self._last_h = float(case.hours.max())
        self._span_h = SPAN_SHARE * self._layout.window_h
        self._level = latest_judged(case.history.series[self._main])

    def findings(self, plan: Plan) -> Iterator[Finding]:
        if plan.usual_care:
            yield self._of_usual_care()
            return
        runs, first_h, level = self._intended(plan)
        window_h = self._layout.window_h
        was_treated = any(run.end_h > -window_h for run in self._case.history.treatments)
        if not self._seen.knows_usual_care and (runs or was_treated):
            yield self._scarcity()
        for index, name in enumerate(dict.fromkeys(run.kind for run in runs)):
            own = [run for run in runs if run.kind == name]
            yield from self._of_kind(name, own, None if index else level)
        # Rules are followed no further than the last hour, and may yet act after it.
        wait_h = min(first_h, self._last_h if plan.rules else self._span_h)
        if not runs or wait_h >= WAIT_SHARE * window_h:
            yield from self._of_going_without()
        if self._seen.knows_usual_care:
            yield from self._of_timing(runs, wait_h, stated=not plan.rules)

    def _intended(self, plan: Plan) -> tuple[tuple[Treatment, ...], float, float]:
        """The plan's runs, when it first treats the typical path, and the main signal by then."""
        runs, futures = plan.treatments, self._futures
        if plan.rules:
            given = futures.given(plan)
            ordered = (rule.then for rule in plan.rules if rule.then in given.orders)
            runs += tuple(order for order in ordered if order)
            starts_h = given.first_start_h
        else:
            starts_h = np.array([runs[0].start_h if runs else math.inf])
        first_h = float(np.sort(starts_h)[len(starts_h) // 2])
        if first_h == 0 or np.isinf(starts_h).all():
            return runs, first_h, self._level
        starts_h = np.broadcast_to(starts_h, futures.paths.count)
        treated = np.flatnonzero(np.isfinite(starts_h))
        course = futures.true(plan, self._main, futures.whole_hours)
        levels = course[starts_h[treated].astype(int), treated]
        return runs, first_h, float(np.sort(levels)[len(levels) // 2])

    def _scarcity(self) -> Finding:
        return Finding(
            UNUSUAL if self._seen.treated_stays else UNSEEN,
            f"The training data held {self._treated_stays}, too little to learn from: "
            "its effect, and the course after it, rest on the model's prior assumptions.",
        )

    @property
    def _treated_stays(self) -> str:
        count = self._seen.treated_stays
        held = f"only {count} stay{'s' * (count > 1)}" if count else "no stay"
        return f"{held} with {self._noun}"

    def _of_usual_care(self) -> Finding:
        place, near = self._place(self._main, self._level)
        untreated = self._seen.untreated_at[self._policy.process.main, place]
        count = max(untreated, self._seen.treated_at[:, place].max())
        return _stays(count, f"had {near}")

    def _of_kind(self, name: str, runs: list[Treatment], level: float | None) -> Iterator[Finding]:
        seen, kind, index = self._seen, self._kinds[name], self._layout.kinds.index(name)
        had = f"had {kind.label}"
        if seen.treated[index] < ENOUGH_ALIKE_STAYS or level is None:
            yield _stays(seen.treated[index], had)
        if seen.treated_stays < ENOUGH_TREATED_STAYS or not seen.treated[index]:
            return
        if level is not None:
            place, near = self._place(self._main, level)
            yield _stays(seen.treated_at[index, place], f"{had} with {near}")
        for intensity in {run.intensity for run in runs if run.intensity}:
            count = seen.intensities[index, intensity_bins(intensity / kind.usual_intensity)]
            yield _stays(count, f"{had} with {kind.intensity} near {intensity:g}")
        spans = {(run.end_h - run.start_h, run.end_h >= self._last_h) for run in runs}
        for planned_h, reaches_the_end in spans:
            length_h, cut_short = min(planned_h, self._last_h), reaches_the_end or kind.continuous
            if length_h > 0:
                place = int(length_bins(length_h))
                counts = seen.lengths[index, place : None if cut_short else place + 1]
                yield _stays(counts.max(), f"{had} for {round(length_h, 1):g} h at a time")
        rests_h = (later.start_h - earlier.end_h for earlier, later in pairwise(runs))
        if rest_h := min((rest_h for rest_h in rests_h if rest_h > 0), default=0.0):
            count = seen.rests[index, : length_bins(rest_h) + 1].max()
            yield _stays(count, f"{had} again within {round(rest_h, 1):g} h")

    def _of_going_without(self) -> Iterator[Finding]:
        """By the main signal, and by any other that is past its danger level."""
        case = self._case
        for name in dict.fromkeys([self._main, *self._layout.signals]):
            if name != self._main and not case.data_used["results"].get(name):
                continue
            signal, value = case.vocabulary.signals[name], latest_judged(case.history.series[name])
            above, below = signal.danger_above, signal.danger_below
            alarming = (above is not None and value > above) or (
                below is not None and value < below
            )
            if name == self._main or alarming:
                place, near = self._place(name, value)
                count = self._seen.untreated_at[self._layout.signals.index(name), place]
                yield _stays(count, f"went without {self._noun} with {near}")
            if alarming and not self._seen.knows_usual_care:
                yield Finding(
                    UNUSUAL,
                    f"The training data held {self._treated_stays}, too little to tell whether "
                    f"doctors would withhold it with {near}.",
                )

    def _of_timing(
        self, runs: tuple[Treatment, ...], wait_h: float, *, stated: bool
    ) -> Iterator[Finding]:
        """What the hazards say. When a rule acts is unknown, so only its waiting is judged."""
        span_h, (hours, started, stop_rates) = self._span_h, self._hazards
        if wait_h > 0:
            chance = math.exp(-np.interp(wait_h, hours, started))
            yield _chance(chance, f"gave no {self._noun} for", min(wait_h, span_h))
        if not stated:
            return
        running = [run.kind for run in self._case.running if self._kinds[run.kind].continuous]
        for name in running:
            rate, label = stop_rates[self._layout.kinds.index(name)], self._kinds[name].label
            kept_h = max((r.end_h for r in runs if r.kind == name and not r.start_h), default=0.0)
            if kept_h:
                kept_h = span_h if kept_h >= self._last_h else min(kept_h, span_h)
                yield _chance(math.exp(-rate * kept_h), f"kept {label} going for", kept_h)
            if kept_h < span_h:
                yield _chance(-math.expm1(-rate * span_h), f"stopped {label} within", span_h)
        if runs and not self._case.running and wait_h < WAIT_SHARE * self._layout.window_h:
            yield _chance(-math.expm1(-started[-1]), f"began {self._noun} within", span_h)

    @cached_property
    def _hazards(self) -> tuple[Floats, Floats, Floats]:
        """Hours, the cumulative hazard of any start by then, and each kind's of a stop now.

        Results are held as they are, and the patient is taken to be off treatment.
        """
        process, step_h = self._policy.process, self._span_h / SPAN_STEPS
        hours = step_h * np.arange(SPAN_STEPS + 1.0)
        chart = process.chart(self._case.history, np.maximum(hours - step_h / 2, 0.0))
        chart.latest[:], chart.ages_h[:] = chart.latest[:, :1], chart.ages_h[:, :1]
        chart.previous[:] = chart.previous[0]
        rates = self._policy.rates(chart)
        starts = rates.start.sum(0)
        if process.is_dose.any():
            starts += process.is_dose @ rates.dose * self._results_per_hour()
        starts[0] = 0.0
        return hours, starts.cumsum() * step_h, rates.stop[:, 0]

    def _results_per_hour(self) -> float:
        """Of the main signal, in the long run. Its hazard is low just after one, and then rises."""
        process, step_h = self._policy.process, self._span_h / GAP_STEPS
        chart = process.chart(self._case.history, np.zeros(GAP_STEPS))
        chart.ages_h[process.main] = step_h * (np.arange(GAP_STEPS) + 0.5)
        hazards = self._policy.rates(chart).measure[process.main]
        waiting = np.exp(-step_h * np.append(0.0, hazards.cumsum()))
        return float((1 - waiting[-1]) / np.trapezoid(waiting, dx=step_h))

    def _place(self, name: str, value: float) -> tuple[int, str]:
        signal, unit = self._layout.signals.index(name), self._case.display[name]
        place = level_bins(self._policy, signal, self._layout.on_link_scale(value, signal))
        said = unit.number(value) if unit.name == "1" else unit.say(value)
        return int(place), f"{name.replace('_', ' ')} near {said}"

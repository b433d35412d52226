"""Usual care: the learned policy as a plan, with each path measured and treated hour by hour."""

import math

import numpy as np

from renalcast.cgp.paths import Paths
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import Flags, Treatment
from renalcast.errors import InvalidRequest
from renalcast.forecasts.intake import Case
from renalcast.forecasts.intake.plans import last_intensity
from renalcast.forecasts.rollout import Given, Rollout, as_run, moments_of
from renalcast.forecasts.wording import treatment_noun
from renalcast.policy.experience import ENOUGH_TREATED_STAYS, Experience
from renalcast.policy.follower import keyed_uniforms
from renalcast.policy.model import Policy

# Lower streams of random numbers are the signals' assay noise.
FIRST_STREAM = 1_000


def require_known_care(checkpoint: Checkpoint, case: Case) -> None:
    experience, noun = checkpoint.experience, treatment_noun(case.vocabulary)
    kinds = list(case.vocabulary.treatments)
    unseen = [run.kind for run in case.running if not experience.treated[kinds.index(run.kind)]]
    for index, plan in enumerate(case.plans):
        if plan.usual_care and not experience.knows_usual_care:
            raise InvalidRequest(
                f"plans[{index}].usual_care",
                f"this model's training data held {noun} in {experience.treated_stays} stays, and "
                f"usual care needs {ENOUGH_TREATED_STAYS}; state the plan's treatments or rules, "
                "or train a model on your own ward",
            )
        if plan.usual_care and unseen:
            raise InvalidRequest(
                f"plans[{index}].usual_care",
                "this model's training data held none of the kind of treatment that is running; "
                "state the plan's treatments or rules",
            )


def follow_usual_care(paths: Paths, case: Case, policy: Policy, experience: Experience) -> Given:
    doctors = _Doctors(paths, case, policy, experience)
    for hour in doctors.rollout:
        if hour == 0:
            doctors.carry_on()
        elif hour % 1 == 0:
            doctors.close_hour(hour)
    return doctors.rollout.given()


class _Doctors:
    """What happens within an hour takes effect at its end."""

    def __init__(self, paths: Paths, case: Case, policy: Policy, experience: Experience) -> None:
        self._case, self._policy, self._process = case, policy, policy.process
        self._count, self._seen = paths.count, experience.treated > 0
        vocabulary, layout = case.vocabulary, policy.process.layout
        self._orders = [
            Treatment(
                name,
                0.0,
                0.0 if kind.acts_for_hours else kind.max_hours or math.inf,
                last_intensity(name, case.history.treatments)
                or kind.usual_intensity * experience.typical_intensity(index),
            )
            for index, (name, kind) in enumerate(vocabulary.treatments.items())
        ]
        self._longest_h = np.array([[order.end_h] for order in self._orders])
        last_h = float(case.hours.max())
        whole_h = np.arange(math.floor(last_h) + 1.0)
        lengths_h = {0.0, *(as_run(order, vocabulary).end_h for order in self._orders)}
        moments_h = moments_of([last_h, *np.add.outer(whole_h, list(lengths_h)).flat], last_h)
        checks_h = dict.fromkeys(layout.signals, whole_h[1:])
        self.rollout = Rollout(paths, case.history, vocabulary, moments_h, checks_h)
        self._chart = self._process.chart(case.history, np.zeros(paths.count))

    def carry_on(self) -> None:
        """What is running at `as_of` goes on until the policy stops it."""
        kinds, chart = self._process.layout.kinds, self._chart
        running = [kinds.index(run.kind) for run in self._case.running]
        for kind in range(len(kinds)):
            if kind not in running:
                self._end(kind, chart.running_h[kind] >= 0)
        for kind in running:
            elapsed_h = np.nan_to_num(chart.running_h[kind])
            self._begin(kind, np.ones(self._count, bool))
            chart.running_h[kind] = np.where(self._process.is_dose[kind], np.nan, elapsed_h)

    def close_hour(self, hour: float) -> None:
        chart, process = self._chart, self._process
        self._wait(0.5)
        rates = self._policy.rates(chart)
        self._wait(0.5)
        streams = range(FIRST_STREAM, FIRST_STREAM + process.n_terms)
        draws = process.terms(np.stack([keyed_uniforms(s, hour, self._count) for s in streams]))
        measured = draws.measure < -np.expm1(-rates.measure)
        self._measure(measured)

        running = chart.running_h >= 0
        stopped = (draws.stop < -np.expm1(-rates.stop)) | (chart.running_h >= self._longest_h)
        for kind in np.flatnonzero((running & stopped).any(1)).tolist():
            self._end(kind, running[kind] & stopped[kind])

        # Under 1, the share of the hour that passes before each kind would begin.
        waits = -np.log1p(-draws.start) / rates.start
        if process.is_dose.any():
            dosed = draws.dose < self._policy.rates(chart).dose
            waits[dosed & measured[process.main] & process.is_dose[:, None]] = 0.0
        waits[running | ~self._seen[:, None]] = np.inf
        begun = waits < 1
        if self._case.vocabulary.one_treatment_at_a_time:
            begun &= np.arange(len(waits))[:, None] == waits.argmin(0)
        for kind in np.flatnonzero(begun.any(1)).tolist():
            self._begin(kind, begun[kind])

    def _wait(self, hours: float) -> None:
        for clock in (self._chart.ages_h, self._chart.running_h, self._chart.rested_h):
            clock += hours

    def _measure(self, measured: Flags) -> None:
        chart, layout, main = self._chart, self._process.layout, self._process.main
        np.copyto(chart.previous, chart.latest[main], where=measured[main])
        for signal, name in enumerate(layout.signals):
            result = layout.on_link_scale(self.rollout.result(name), signal)
            np.copyto(chart.latest[signal], result, where=measured[signal])
        chart.ages_h[measured] = 0.0

    def _begin(self, kind: int, chosen: Flags) -> None:
        if self._case.vocabulary.one_treatment_at_a_time:
            for other in range(len(self._orders)):
                self._end(other, chosen & (self._chart.running_h[other] >= 0))
        self.rollout.start(self._orders[kind], chosen)
        is_dose = self._process.is_dose[kind]
        self._chart.running_h[kind, chosen] = np.nan if is_dose else 0.0
        self._chart.rested_h[kind, chosen] = 0.0 if is_dose else np.nan

    def _end(self, kind: int, chosen: Flags) -> None:
        if chosen.any():
            alone = self._case.vocabulary.one_treatment_at_a_time
            self.rollout.stop(chosen, None if alone else kind)
            self._chart.running_h[kind, chosen] = np.nan
            self._chart.rested_h[kind, chosen] = 0.0

"""A request's plans, written out in full."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from renalcast.clinical.history import Treatment
from renalcast.clinical.plans import Plan, Rule, Threshold
from renalcast.clinical.vocabulary import TreatmentKind, Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Ignored, ScheduledTreatment
from renalcast.forecasts.intake.treatments import in_order, intensity_of, kind_of
from renalcast.forecasts.request import (
    MAX_PLANNED_TREATMENTS,
    MAX_RULE_CHECKS,
    CandidatePlan,
    Limit,
    PlannedTreatment,
    PlanRule,
    Prescription,
)


def from_now(name: str, past: tuple[Treatment, ...], vocabulary: Vocabulary) -> Treatment:
    """A treatment from hour 0 for its usual time, at the patient's last intensity."""
    kind = vocabulary.treatments[name]
    return Treatment(name, 0.0, _usual_hours(kind), last_intensity(name, past))


def last_intensity(name: str, past: tuple[Treatment, ...]) -> float | None:
    stated = (run.intensity for run in reversed(past) if run.kind == name and run.intensity)
    return next(stated, None)


def cut(run: Treatment, last_h: float) -> Treatment:
    return replace(run, end_h=last_h) if run.end_h > last_h else run


def continued_kind(running: tuple[Treatment, ...], vocabulary: Vocabulary) -> str | None:
    """The continuous treatment that is under way, if there is one."""
    kinds = (run.kind for run in reversed(running) if vocabulary.treatments[run.kind].continuous)
    return next(kinds, None)


def default_plans(
    past: tuple[Treatment, ...],
    running: tuple[Treatment, ...],
    vocabulary: Vocabulary,
    last_h: float,
) -> tuple[Plan, ...]:
    """No treatment, against continuing what is running or else against each way to begin."""

    def plan(name: str, kind: str) -> Plan:
        return Plan(name, (cut(from_now(kind, past, vocabulary), last_h),))

    if continued := continued_kind(running, vocabulary):
        return Plan("stop"), plan("continue", continued)
    kinds = vocabulary.treatments
    doses = [name for name, kind in kinds.items() if kind.acts_for_hours]
    continuous = [name for name, kind in kinds.items() if kind.continuous]
    sessions = [name for name in kinds if name not in doses and name not in continuous]
    own_sessions = [run.kind for run in reversed(past) if run.kind in sessions]
    offered = (own_sessions or sessions)[:1] + continuous[:1] + doses
    return Plan("none"), *(plan(f"{kind} now", kind) for kind in offered)


def schedule(plan: Plan, vocabulary: Vocabulary) -> list[ScheduledTreatment]:
    entries = []
    for run in plan.treatments:
        entry: ScheduledTreatment = {
            "kind": run.kind,
            "start_hours": run.start_h,
            "duration_hours": round(run.end_h - run.start_h, 9),
        }
        kind = vocabulary.treatments[run.kind]
        if kind.intensity:
            entry[kind.intensity] = run.intensity or kind.usual_intensity
        entries.append(entry)
    return entries


class PlanReader:
    """Reads stated plans for one patient, up to the last hour of the forecast."""

    def __init__(
        self,
        past: tuple[Treatment, ...],
        vocabulary: Vocabulary,
        last_h: float,
        read_limit: Callable[[Limit, str], Threshold],
    ) -> None:
        self._past, self._vocabulary, self._last_h = past, vocabulary, last_h
        self._read_limit = read_limit
        self.ignored: list[Ignored] = []

    def read(self, stated: list[CandidatePlan]) -> tuple[Plan, ...]:
        plans: dict[str, Plan] = {}
        for index, each in enumerate(stated):
            name = each.name or f"plan {index + 1}"
            if name in plans:
                raise InvalidRequest(f"plans[{index}].name", "is taken; name each plan differently")
            plans[name] = self._plan(name, each, f"plans[{index}]")
        return tuple(plans.values())

    def _plan(self, name: str, stated: CandidatePlan, path: str) -> Plan:
        if stated.usual_care and (stated.treatments or stated.rules):
            raise InvalidRequest(f"{path}.usual_care", "takes empty treatments and no rules")
        runs: list[Treatment] = []
        for index, each in enumerate(stated.treatments):
            for run in self._occurrences(each, f"{path}.treatments[{index}]"):
                runs.append(run)
                if len(runs) > MAX_PLANNED_TREATMENTS:
                    limit = f"the limit of {MAX_PLANNED_TREATMENTS}; raise repeat_every_hours"
                    raise InvalidRequest(f"{path}.treatments", f"with repeats, more than {limit}")
        rules = (self._rule(each, f"{path}.rules[{n}]") for n, each in enumerate(stated.rules))
        return Plan(name, tuple(sorted(runs, key=in_order)), tuple(rules), stated.usual_care)

    def _occurrences(self, stated: PlannedTreatment, path: str) -> Iterator[Treatment]:
        run = self._prescribed(stated, path)
        every_h = stated.repeat_every_hours
        if every_h is not None and every_h < run.end_h:
            problem = "must be no shorter than duration_hours, which must be a number"
            raise InvalidRequest(f"{path}.repeat_every_hours", problem)
        if stated.start_hours > self._last_h:
            reason = "starts after the last hour of the forecast, so it changes nothing"
            self.ignored.append({"path": path, "reason": reason})
            return
        start_h, count = stated.start_hours, 0
        # A run that would begin at the last hour has no length, which only a dose can do without.
        while start_h < self._last_h or (start_h == self._last_h and not (count and run.end_h)):
            end_h = min(start_h + run.end_h, self._last_h)
            yield Treatment(run.kind, start_h, end_h, run.intensity)
            count += 1
            start_h = stated.start_hours + count * every_h if every_h else math.inf

    def _rule(self, stated: PlanRule, path: str) -> Rule:
        first_h = stated.first_check_hours
        first_h = stated.every_hours if first_h is None else first_h
        if (self._last_h - first_h) / stated.every_hours >= MAX_RULE_CHECKS:
            problem = f"gives more than the limit of {MAX_RULE_CHECKS} checks; check less often"
            raise InvalidRequest(f"{path}.every_hours", problem)
        then = None if stated.then == "stop" else self._prescribed(stated.then, f"{path}.then")
        condition = self._read_limit(stated.condition, f"{path}.if")
        return Rule(stated.every_hours, first_h, stated.min_gap_hours, condition, then)

    def _prescribed(self, stated: Prescription, path: str) -> Treatment:
        """The treatment as if it began at hour 0."""
        kind = kind_of(stated, path, self._vocabulary)
        intensity, faults = intensity_of(stated, kind, path)
        if faults:
            raise InvalidRequest(faults[0]["path"], faults[0]["reason"])
        hours = _duration_h(stated, kind, f"{path}.duration_hours")
        return Treatment(
            stated.kind, 0.0, hours, intensity or last_intensity(stated.kind, self._past)
        )


def _usual_hours(kind: TreatmentKind) -> float:
    return 0.0 if kind.acts_for_hours else kind.usual_hours or kind.max_hours or math.inf


def _duration_h(stated: Prescription, kind: TreatmentKind, path: str) -> float:
    hours = stated.duration_hours
    if hours == "usual":
        return _usual_hours(kind)
    if kind.acts_for_hours:
        if hours and hours != kind.acts_for_hours:
            raise InvalidRequest(path, f"{stated.kind} is given at an instant; give 0")
        return 0.0
    if hours == 0:
        raise InvalidRequest(path, "must be more than 0; for no treatment give treatments: []")
    hours = math.inf if hours is None else hours
    if kind.max_hours and hours > kind.max_hours:
        problem = f"{stated.kind} lasts {kind.max_hours:g} h at most; give a number up to that"
        raise InvalidRequest(path, problem)
    return hours

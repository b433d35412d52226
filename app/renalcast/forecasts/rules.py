"""Plans as rules, by g-computation (Robins 1986): each path is treated on its own results."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from renalcast.cgp.paths import Paths
from renalcast.clinical.history import Flags, Floats, Treatment
from renalcast.clinical.plans import Plan, Rule
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.encoding import dosing_of
from renalcast.forecasts.intake import Case
from renalcast.forecasts.rollout import DIGITS, Given, Rollout, as_run, moments_of

# Hours at which treatment is checked or changes. Each holds a dose rate for every path.
MAX_MOMENTS_PER_PLAN = 1_250
MAX_MOMENTS_PER_REQUEST = 4_000
# About how many times over the full sensitivity analysis follows each plan.
FULL_ANALYSIS_PASSES = 6
SLACK_H = 1e-6


def require_affordable(case: Case, *, with_sensitivity: bool) -> None:
    """Refuse, before any maths, plans that would take too long to follow."""
    last_h, total = float(case.hours.max()), 0
    for index, plan in enumerate(case.plans):
        if not plan.is_adaptive:
            continue
        count = len(_moments_h(plan, case.vocabulary, last_h)) if plan.rules else math.ceil(last_h)
        count += len(dosing_of(case.history.treatments, case.vocabulary).edges_h)
        total += count * (FULL_ANALYSIS_PASSES if with_sensitivity else 1)
        if count > MAX_MOMENTS_PER_PLAN or total > MAX_MOMENTS_PER_REQUEST:
            raise InvalidRequest(
                f"plans[{index}]",
                f"treatment is checked or changes at more than {MAX_MOMENTS_PER_PLAN} different "
                f"hours in this plan and its history, or {MAX_MOMENTS_PER_REQUEST} in all plans "
                "(a sixth of that with `sensitivity`); check less often, or send fewer plans",
            )


def follow_rules(paths: Paths, case: Case, plan: Plan) -> Given:
    history, vocabulary, last_h = case.history, case.vocabulary, float(case.hours.max())
    due: dict[float, list[Rule]] = defaultdict(list)
    checks: dict[str, list[float]] = defaultdict(list)
    for rule in plan.rules:
        for hour in _checks_h(rule, last_h).tolist():
            due[hour].append(rule)
            checks[rule.condition.signal].append(hour)
    fixed: dict[float, list[Treatment]] = defaultdict(list)
    for run in plan.treatments:
        order = replace(run, start_h=0.0, end_h=run.end_h - run.start_h)
        fixed[float(np.round(run.start_h, DIGITS))].append(order)

    checks_h = {signal: np.unique(hours) for signal, hours in checks.items()}
    rollout = Rollout(paths, history, vocabulary, _moments_h(plan, vocabulary, last_h), checks_h)
    stopped = np.zeros(paths.count, bool)
    last_start_h = {kind: np.full(paths.count, -np.inf) for kind in vocabulary.treatments}
    for run in history.treatments:
        last_start_h[run.kind][:] = run.start_h
    ranks = _ranks(plan, fixed, vocabulary)

    for hour in rollout:
        starts = []
        for rule, met in _conditions_met(rollout, due.get(hour, [])):
            if rule.min_gap_h:
                kinds = [rule.then.kind] if rule.then else list(last_start_h)
                latest_h = np.max([last_start_h[kind] for kind in kinds], axis=0)
                met &= hour - latest_h >= rule.min_gap_h - SLACK_H
            if rule.then:
                starts.append((rule.then, met))
            else:
                rollout.stop(met)
                stopped |= met
        # Starts come after stops, so that a rule which calls for treatment wins a tie.
        starts += [(order, ~stopped) for order in fixed.get(hour, [])]
        for order, chosen in sorted(starts, key=lambda start: ranks[start[0]]):
            rollout.start(order, chosen)
            last_start_h[order.kind][chosen] = hour
    return rollout.given()


def _conditions_met(rollout: Rollout, rules: list[Rule]) -> Iterator[tuple[Rule, Flags]]:
    results = {name: rollout.result(name) for name in {rule.condition.signal for rule in rules}}
    for rule in rules:
        yield rule, rule.condition.crossed_by(results[rule.condition.signal])


def _ranks(
    plan: Plan, fixed: dict[float, list[Treatment]], vocabulary: Vocabulary
) -> dict[Treatment, tuple[float, float, int]]:
    """Of orders that start together the last in rank holds, as in `Dosing.from_runs`."""
    orders = {rule.then for rule in plan.rules if rule.then}.union(*fixed.values())
    runs = {order: as_run(order, vocabulary) for order in orders}
    return {order: (-run.end_h, run.dose, run.kind) for order, run in runs.items()}


def _checks_h(rule: Rule, last_h: float) -> Floats:
    if rule.first_check_h > last_h:
        return np.empty(0)
    count = math.floor((last_h - rule.first_check_h) / rule.every_h) + 2
    return moments_of(rule.first_check_h + rule.every_h * np.arange(count), last_h)


def _moments_h(plan: Plan, vocabulary: Vocabulary, last_h: float) -> Floats:
    hours = [last_h, *dosing_of(plan.treatments, vocabulary).edges_h]
    hours += [run.start_h for run in plan.treatments]
    for rule in plan.rules:
        checks_h = _checks_h(rule, last_h)
        hours.extend(checks_h)
        if rule.then:
            hours.extend(checks_h + as_run(rule.then, vocabulary).end_h)
    return moments_of(hours, last_h)

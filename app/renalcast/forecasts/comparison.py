"""Every plan run on one patient's paths, and compared with the first."""

from functools import partial
from typing import NamedTuple

from renalcast.cgp.paths import Paths
from renalcast.cgp.traces import Trace
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.plans import Plan
from renalcast.forecasts.adaptive import follow, treatment_outlook
from renalcast.forecasts.answer import Contrast, PlanForecast, ScheduledTreatment, Support
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case
from renalcast.forecasts.outlook import REFERENCE_HOURS, KidneyOutlook, kidney_outlook
from renalcast.forecasts.request import SensitivityOptions
from renalcast.forecasts.sensitivity import Analysis, is_analysable
from renalcast.forecasts.summaries import dangers, exceedance, trajectory
from renalcast.forecasts.support import support


class Comparison(NamedTuple):
    plans: list[PlanForecast]
    contrasts: list[Contrast]
    outlook: KidneyOutlook | None


def compare(
    checkpoint: Checkpoint,
    case: Case,
    paths: Paths,
    trace: Trace,
    options: SensitivityOptions | None,
    assessed: bool,
) -> Comparison:
    """`assessed` also follows the plans that the assessment speaks of."""
    vocabulary = case.vocabulary
    until_h = max(case.hours.max(), REFERENCE_HOURS if assessed else 0.0)
    futures = Futures(
        paths, case.history, vocabulary, case.hours, until_h, partial(follow, checkpoint, case)
    )
    contrasts = [_contrast(futures, case, plan, case.plans[0]) for plan in case.plans[1:]]
    if contrasts and checkpoint.confounding and is_analysable(checkpoint):
        analysis = Analysis(checkpoint, checkpoint.confounding, case, options)
        found = analysis.of(contrasts, futures, trace)
        for contrast, sensitivity in zip(contrasts, found, strict=True):
            contrast["sensitivity"] = sensitivity
    planned = zip(case.plans, case.schedules, support(checkpoint, case, futures), strict=True)
    plans = [_plan_forecast(futures, case, *each) for each in planned]
    return Comparison(plans, contrasts, kidney_outlook(futures, case) if assessed else None)


def _plan_forecast(
    futures: Futures, case: Case, plan: Plan, schedule: list[ScheduledTreatment], seen: Support
) -> PlanForecast:
    found: PlanForecast = {
        "name": plan.name,
        "schedule": schedule,
        "signals": {
            name: {
                **trajectory(
                    futures.measured(plan, name, case.hours), case.levels, case.display[name]
                ),
                "exceedance": [
                    exceedance(futures, plan, threshold, case.hours)
                    for threshold in case.thresholds
                    if threshold.signal == name
                ],
            }
            for name in case.signals
        },
        "dangers": dangers(futures, plan, case, float(case.hours.max())),
        "support": seen,
    }
    if plan.is_adaptive:
        found["treatment"] = treatment_outlook(futures.given(plan), case.hours)
    return found


def _contrast(futures: Futures, case: Case, plan: Plan, versus: Plan) -> Contrast:
    signals = {}
    for name in case.signals:
        difference = futures.difference(plan, versus, name, case.hours)
        signals[name] = trajectory(difference, case.levels, case.display[name])
    return {"plan": plan.name, "versus": versus.name, "signals": signals}

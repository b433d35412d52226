"""The one use case. Every door, and evaluation too, forecasts through here."""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from renalcast.cgp.paths import Paths
from renalcast.cgp.traces import Trace
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.plans import Plan
from renalcast.errors import InvalidRequest
from renalcast.forecasts.adaptive import follow, signals_read, treatment_outlook
from renalcast.forecasts.answer import (
    Answer,
    Caution,
    Contrast,
    PlanForecast,
    ScheduledTreatment,
    Support,
)
from renalcast.forecasts.assessment import REFERENCE_HOURS, KidneyOutlook, assess
from renalcast.forecasts.encoding import encode
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case, read_request
from renalcast.forecasts.lockstep import Steps, in_lockstep
from renalcast.forecasts.outlook import kidney_outlook
from renalcast.forecasts.request import ForecastRequest, SensitivityOptions
from renalcast.forecasts.rules import require_affordable
from renalcast.forecasts.sensitivity import Analysis, is_analysable, require_analysable
from renalcast.forecasts.summaries import dangers, exceedance, trajectory
from renalcast.forecasts.support import support
from renalcast.forecasts.suspects import without_suspects
from renalcast.forecasts.usual_care import require_known_care
from renalcast.forecasts.warnings import cautions

NOTICE = "Research use only. Not validated for patient care."
# About how many times over the full sensitivity analysis follows each plan.
FULL_ANALYSIS_PASSES = 6


class _Compared(NamedTuple):
    plans: list[PlanForecast]
    contrasts: list[Contrast]
    outlook: KidneyOutlook | None


def forecast(checkpoint: Checkpoint, request: ForecastRequest) -> Answer:
    """Raises `InvalidRequest` where the request is at fault."""
    (answer,) = forecast_many(checkpoint, [request])
    if isinstance(answer, Exception):
        raise answer
    return answer


def forecast_many(
    checkpoint: Checkpoint, requests: Sequence[ForecastRequest], *, assessed: bool = True
) -> list[Answer | Exception]:
    """Exactly the answers of single forecasts, a little sooner. Each request fails alone.

    A caller that reads only the plans and contrasts can do without the assessment.
    """
    # An overflow ends in a statistic that is not finite, and is caught there.
    with np.errstate(all="ignore"):
        return in_lockstep([_steps(checkpoint, request, assessed) for request in requests])


def _steps(checkpoint: Checkpoint, request: ForecastRequest, assessed: bool) -> Steps[Answer]:
    """Nothing large outlives a step, so many of these can be under way at once."""
    vocabulary, layout = checkpoint.recipe.vocabulary, checkpoint.sampler.prior.layout
    case = read_request(request, vocabulary)
    yield
    _require_answerable(checkpoint, case, request.sensitivity)
    warnings = cautions(case, vocabulary)
    encoded = encode(case.history, vocabulary, layout)
    signals = sorted(map(layout.signals.index, _signals_needed(checkpoint, case)))
    yield
    try:
        paths = checkpoint.sampler.draw(encoded.trace, signals)
        yield
        case, doubts = without_suspects(case, encoded.results(paths.set_aside))
        assessed = assessed and about_kidneys(vocabulary)
        compared = _compare(checkpoint, case, paths, encoded.trace, request.sensitivity, assessed)
    except (np.linalg.LinAlgError, FloatingPointError):
        problem = "these results and treatments are beyond what the model can follow; check them"
        raise InvalidRequest("history", problem) from None
    yield
    return _answer(checkpoint, case, compared, warnings + doubts, encoded.thinned)


def _require_answerable(
    checkpoint: Checkpoint, case: Case, sensitivity: SensitivityOptions | None
) -> None:
    require_known_care(checkpoint, case)
    require_affordable(case, FULL_ANALYSIS_PASSES if sensitivity else 1)
    if sensitivity:
        require_analysable(checkpoint, case, sensitivity)


def _signals_needed(checkpoint: Checkpoint, case: Case) -> set[str]:
    vocabulary = checkpoint.recipe.vocabulary
    watched = {
        name
        for name, signal in vocabulary.signals.items()
        if case.data_used["results"].get(name)
        and (signal.danger_above, signal.danger_below) != (None, None)
    }
    return {vocabulary.main_signal, *case.signals, *watched, *signals_read(case)}


def _compare(
    checkpoint: Checkpoint,
    case: Case,
    paths: Paths,
    trace: Trace,
    options: SensitivityOptions | None,
    assessed: bool,
) -> _Compared:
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
    return _Compared(plans, contrasts, kidney_outlook(futures, case) if assessed else None)


def _answer(
    checkpoint: Checkpoint,
    case: Case,
    compared: _Compared,
    warnings: list[Caution],
    thinned: Sequence[str],
) -> Answer:
    assumed = case.data_used["assumed"] + [
        f"Dense {name} results are represented by the median one of each stretch, and the latest."
        for name in thinned
    ]
    return {
        "id": str(uuid.uuid4()),
        "as_of": case.as_of.isoformat().replace("+00:00", "Z"),
        "model": {
            "name": checkpoint.name,
            "version": checkpoint.version,
            "sha256": checkpoint.sha256,
        },
        "hours": case.hours.tolist(),
        "plans": compared.plans,
        "contrasts": compared.contrasts,
        "assessment": assess(case, compared.outlook) if compared.outlook else {},
        "data_used": {**case.data_used, "assumed": assumed},
        "ignored": case.ignored,
        "warnings": warnings,
        "notice": NOTICE,
    }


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

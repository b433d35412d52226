"""Running a recipe's bedside cases through the code that serves."""

from datetime import UTC, datetime, timedelta
from typing import Any

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.manifest import CaseResult
from renalcast.checkpoints.recipe import BedsideCase, Expectation
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRecipe, InvalidRequest
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast

AS_OF = datetime(2030, 1, 15, tzinfo=UTC)


def run_cases(checkpoint: Checkpoint) -> tuple[CaseResult, ...]:
    return tuple(_run(checkpoint, case) for case in checkpoint.recipe.cases)


def _run(checkpoint: Checkpoint, case: BedsideCase) -> CaseResult:
    vocabulary = checkpoint.recipe.vocabulary
    try:
        answer = forecast(checkpoint, parse_request(_request(case, vocabulary)))
    except (InvalidRequest, KeyError) as error:
        raise InvalidRecipe(f"the bedside case {case.name!r} cannot be run: {error}") from None
    checks = [_check(answer, expected, vocabulary) for expected in case.expect]
    return CaseResult(
        name=case.name,
        passed=all(met for met, _ in checks),
        findings=tuple(finding for _, finding in checks),
    )


def _request(case: BedsideCase, vocabulary: Vocabulary) -> dict[str, Any]:
    def at(hours: float) -> str:
        return (AS_OF + timedelta(hours=hours)).isoformat()

    measurements = []
    for name, values in case.results.items():
        signal = vocabulary.signals[name]
        for back, value in enumerate(reversed(values)):
            hour = case.last_result_hours - back * case.every_hours
            span = {"start": at(hour - case.every_hours)} if signal.collected else {}
            measurements.append(
                {"time": at(hour), "signal": name, "value": value, "unit": signal.unit, **span}
            )
    treatments = [
        {"kind": run.kind, "start": at(run.start_hours), "end": at(run.end_hours)}
        for run in case.treatments
    ]
    admission = {} if case.admitted_hours is None else {"admitted_at": at(case.admitted_hours)}
    return {
        "patient": {**case.patient, **admission},
        "as_of": at(0),
        "history": {"measurements": measurements, "treatments": treatments},
        "plans": [{"name": name, "treatments": list(plan)} for name, plan in case.plans.items()],
        "signals": sorted({expected.signal or vocabulary.main_signal for expected in case.expect}),
        "at_hours": sorted({expected.hour for expected in case.expect}),
        "levels": [0.9],
    }


def _check(answer: Answer, expected: Expectation, vocabulary: Vocabulary) -> tuple[bool, str]:
    signal = expected.signal or vocabulary.main_signal
    plan = next(plan for plan in answer["plans"] if plan["name"] == expected.plan)
    curve, at = plan["signals"][signal], answer["hours"].index(expected.hour)
    lower, upper = curve["bands"][0]["lower"][at], curve["bands"][0]["upper"][at]
    statistics = {
        "median": curve["median"][at],
        "lower": lower,
        "upper": upper,
        "width": upper - lower,
    }
    value, above, below = statistics[expected.statistic], expected.above, expected.below
    met = (above is None or value > above) and (below is None or value < below)
    bounds = {"over": above, "under": below}
    wanted = " and ".join(
        f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None
    )
    where = f'{signal} {expected.statistic} at {expected.hour:g} h under "{expected.plan}"'
    return met, f"{where} is {value:.2f}, {'and' if met else 'but'} must be {wanted}"

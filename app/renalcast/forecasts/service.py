"""The one use case. Every door, and evaluation too, forecasts through here."""

import uuid
from collections.abc import Sequence

import numpy as np

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.kidneys import about_kidneys
from renalcast.errors import InvalidRequest
from renalcast.forecasts.adaptive import signals_read
from renalcast.forecasts.answer import Answer, Caution
from renalcast.forecasts.assessment import assess
from renalcast.forecasts.comparison import Comparison, compare
from renalcast.forecasts.encoding import encode
from renalcast.forecasts.intake import Case, read_request
from renalcast.forecasts.lockstep import Steps, in_lockstep
from renalcast.forecasts.request import ForecastRequest, SensitivityOptions
from renalcast.forecasts.rules import require_affordable
from renalcast.forecasts.sensitivity import require_analysable
from renalcast.forecasts.suspects import without_suspects
from renalcast.forecasts.usual_care import require_known_care
from renalcast.forecasts.warnings import cautions

NOTICE = "Research use only. Not validated for patient care."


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
    warnings = cautions(case)
    encoded = encode(case.history, vocabulary, layout)
    signals = sorted(map(layout.signals.index, _signals_needed(case)))
    yield
    try:
        paths = checkpoint.sampler.draw(encoded.trace, signals)
        yield
        case, doubts = without_suspects(case, encoded.results(paths.set_aside, layout))
        assessed = assessed and about_kidneys(vocabulary)
        compared = compare(checkpoint, case, paths, encoded.trace, request.sensitivity, assessed)
    except (np.linalg.LinAlgError, FloatingPointError):
        problem = "these results and treatments are beyond what the model can follow; check them"
        raise InvalidRequest("history", problem) from None
    yield
    return _answer(checkpoint, case, compared, warnings + doubts, encoded.thinned)


def _require_answerable(
    checkpoint: Checkpoint, case: Case, sensitivity: SensitivityOptions | None
) -> None:
    require_known_care(checkpoint, case)
    require_affordable(case, with_sensitivity=sensitivity is not None)
    if sensitivity:
        require_analysable(checkpoint, case, sensitivity)


def _signals_needed(case: Case) -> set[str]:
    vocabulary = case.vocabulary
    watched = {
        name
        for name, signal in vocabulary.signals.items()
        if case.data_used["results"].get(name)
        and (signal.danger_above, signal.danger_below) != (None, None)
    }
    return {vocabulary.main_signal, *case.signals, *watched, *signals_read(case)}


def _answer(
    checkpoint: Checkpoint,
    case: Case,
    compared: Comparison,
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

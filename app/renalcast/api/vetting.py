"""What a checkpoint must pass before it takes traffic."""

import json
from pathlib import Path

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.store import load_checkpoint
from renalcast.errors import InvalidCheckpoint, InvalidRequest
from renalcast.forecasts.request import ForecastRequest, parse_request
from renalcast.forecasts.service import forecast


def vet(path: Path, *, allow_failed_cases: bool) -> Checkpoint:
    """Verify and warm a checkpoint, or raise `InvalidCheckpoint`."""
    checkpoint = load_checkpoint(path)
    if checkpoint.failed_cases and not allow_failed_cases:
        raise InvalidCheckpoint(
            f"{path} failed its bedside cases ({'; '.join(checkpoint.failed_cases)}). "
            "Retrain it, or serve it with --allow-failed-cases."
        )
    _warm(checkpoint)
    return checkpoint


def _warm(checkpoint: Checkpoint) -> None:
    request = _trial_request(checkpoint)
    try:
        json.dumps(forecast(checkpoint, request)["plans"], allow_nan=False, default=list)
    except InvalidRequest:
        pass  # A site's recipe may ask for more than this patient has.
    except (ArithmeticError, RuntimeError, ValueError) as error:
        raise InvalidCheckpoint(f"{checkpoint.path} fails on a trial patient: {error}") from error


def _trial_request(checkpoint: Checkpoint) -> ForecastRequest:
    """It reaches every compiled loop that the model has, so that no caller waits for Numba."""
    vocabulary, layout = checkpoint.recipe.vocabulary, checkpoint.sampler.prior.layout
    main, time = vocabulary.main_signal, "2000-01-01T00:00:00Z"
    unit, (low, high) = vocabulary.signals[main].unit, vocabulary.signals[main].plausible
    value = (low * high) ** 0.5 if low > 0 else (low + high) / 2
    result = {"time": time, "signal": main, "value": value, "unit": unit}
    return parse_request(
        {
            "as_of": time,
            "patient": {"admitted_at": time, "covariates": dict.fromkeys(layout.covariates, 0.0)},
            "history": {"measurements": [result], "treatments": []},
            "signals": list({main, *list(layout.cleared)[:1]}),
            "thresholds": [{"signal": main, "above": value, "unit": unit}],
        }
    )

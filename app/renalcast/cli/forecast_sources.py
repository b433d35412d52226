"""Where `renalcast forecast` gets its request: a file, a FHIR bundle or a cohort."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import RootModel

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.choice import choose_checkpoint, oldest_first
from renalcast.checkpoints.store import find_checkpoints, folder_or_shipped, load_checkpoint
from renalcast.cohorts.requests import request_at
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.fields import parse_body
from renalcast.forecasts.request import MAX_HORIZON_HOURS, ForecastRequest, parse_request

_MAX_FILE_MB = 256
_MAX_STAY_HOURS = 1e6


@dataclass(frozen=True, slots=True)
class Asked:
    checkpoint: Checkpoint
    request: ForecastRequest
    # The same request, with what then happened where that is known.
    drawn: ForecastRequest
    amend: Callable[[Answer], Answer] = lambda answer: answer
    dialysis_unknown: bool = False
    times_uncertain: bool = False

    def notes(self) -> Iterator[str]:
        if self.checkpoint.failed_cases:
            yield f"this model failed its bedside cases: {'; '.join(self.checkpoint.failed_cases)}."
        if self.dialysis_unknown:
            yield "this cohort does not say who was dialysed, and the forecast assumes no dialysis."
        if self.times_uncertain:
            yield "some of this stay's treatment times were not recorded, but imputed."


def from_file(file: BinaryIO, models: Path | None, options: dict[str, Any]) -> Asked:
    text = file.read(_MAX_FILE_MB * 2**20 + 1)
    if len(text) > _MAX_FILE_MB * 2**20:
        raise InvalidRequest("body", f"is over the limit of {_MAX_FILE_MB} MB")
    body = parse_body(RootModel[dict[str, Any]], text).root
    if "resourceType" in body:
        body = {"bundle": body}
    if "bundle" in body:
        return _from_bundle(body | options, models)
    if "no_dialysis" in options:
        raise InvalidRequest("--no-dialysis", "is for bundles; a request gives treatments: []")
    request = parse_request(body | options)
    return Asked(_checkpoint(models, request.model), request, request)


def from_cohort(
    folder: Path, patient_id: str, hour: float, models: Path | None, options: dict[str, Any]
) -> Asked:
    from renalcast.cohorts.read import read_cohort  # Only a cohort needs Polars.

    if not abs(hour) < _MAX_STAY_HOURS:
        raise InvalidRequest("--at", "give the hours since the stay began")
    checkpoint = _checkpoint(models, options.get("model"))
    vocabulary = checkpoint.recipe.vocabulary
    stay = read_cohort(folder, vocabulary).stay(patient_id)
    return Asked(
        checkpoint,
        request_at(stay, hour, vocabulary, **options),
        request_at(stay, hour, vocabulary, hindsight_h=MAX_HORIZON_HOURS, **options),
        dialysis_unknown=stay.untimed_dialysis is None and not stay.history.treatments,
        times_uncertain=stay.uncertain_from_h is not None and stay.uncertain_from_h <= hour,
    )


def _from_bundle(body: dict[str, Any], models: Path | None) -> Asked:
    from renalcast.fhir.request import parse_bundle_request, read_bundle

    stated = parse_bundle_request(body)
    checkpoint = _checkpoint(models, stated.model)
    reading = read_bundle(stated, checkpoint.recipe.vocabulary)
    return Asked(checkpoint, reading.request, reading.request, reading.amend)


def _checkpoint(models: Path | None, name: str | None) -> Checkpoint:
    paths = oldest_first(find_checkpoints(models and folder_or_shipped(models)))
    return choose_checkpoint([load_checkpoint(path) for path in paths], name)

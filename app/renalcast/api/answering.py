"""The one way from any door to an answer: forecast it, commit it, and only then hand it over."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import orjson
from fastapi import Request

from renalcast.api.context import service_of, visit_of
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import ForecastRequest


@dataclass(frozen=True)
class Recorded:
    answer: Answer
    # The answer exactly as it is on record.
    json: bytes


async def forecast_and_record(
    http: Request,
    request: ForecastRequest,
    *,
    as_sent: bytes | None = None,
    amend: Callable[[Answer], Answer] | None = None,
) -> Recorded:
    """`as_sent` is the JSON that `request` was read from. `amend` edits the answer first."""
    service = service_of(http)
    checkpoint = service.shelf.choose(request.model)
    answer = await service.forecaster.forecast(checkpoint, request)
    amended = None
    if amend:
        before = _parts(answer)
        answer = amend(answer)
        amended = " ".join(
            name for name, part in _parts(answer).items() if part != before.get(name)
        )
    json = _dumps(answer)
    record = visit_of(http).record(
        "answered",
        id=answer["id"],
        patient_id=request.patient.id if request.patient else None,
        as_of=datetime.fromisoformat(answer["as_of"]),
        model_sha256=checkpoint.sha256,
        what_if=request.what_if,
        amended=amended,
        request=as_sent.decode() if as_sent else request.model_dump_json(exclude_unset=True),
        response=json.decode(),
    )
    await service.recorder.add(record)
    service.metrics.forecasts.labels(checkpoint.name, checkpoint.version).inc()
    return Recorded(answer, json)


def _parts(answer: Answer) -> dict[str, bytes]:
    return {name: _dumps(part) for name, part in answer.items()}


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)

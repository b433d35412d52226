"""Many patients in one call. Each is parsed, forecast and recorded as if it came alone."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from typing_extensions import TypedDict

from renalcast.api.answering import forecast_and_record
from renalcast.api.auth import may_forecast
from renalcast.api.bodies import parse_without_stalling, read_body, require_within
from renalcast.api.context import service_of, visit_of
from renalcast.api.forecaster import GROUP_SIZE
from renalcast.api.openapi import json_body
from renalcast.api.problems import BODY_PROBLEMS, Problem, Refusal, record_problem
from renalcast.api.settings import MEGABYTE
from renalcast.api.splitting import split_batch
from renalcast.audit.database import DatabaseUnavailable
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.example import EXAMPLE_REQUEST
from renalcast.forecasts.request import ForecastRequest, parse_request

router = APIRouter(tags=["Forecasts"])

# Answers are held until the last is ready, and a small request can ask for a large one.
MAX_REPLY_MB = 256


class BatchRequest(TypedDict):
    requests: Annotated[list[ForecastRequest], Field(description="Each may fail alone.")]


class BatchAnswer(TypedDict):
    """An answer or a problem for each request, in their order."""

    results: list[Answer | Problem]


@router.post(
    "/v1/forecasts/batch",
    summary="Forecast many patients",
    dependencies=[Depends(may_forecast)],
    openapi_extra=json_body(BatchRequest, {"requests": [EXAMPLE_REQUEST]}),
    response_model=BatchAnswer,
    responses=BODY_PROBLEMS,
)
async def create_batch(http: Request) -> Response:
    """A request that is refused gets a problem in its place, and the others their answers."""
    # Each answer takes the place, and the memory, of its request.
    results = await _requests_in(http)
    places, reply_bytes = iter(range(len(results))), 0

    async def answer_in_turn() -> None:
        nonlocal reply_bytes
        for place in places:
            results[place] = await _result(http, results[place], reply_bytes)
            reply_bytes += len(results[place])

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(GROUP_SIZE, len(results))):
                tasks.create_task(answer_in_turn())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    # A caller who is slow to read must not keep others out.
    service_of(http).queue.leave(visit_of(http))
    return _reply(results)


def _reply(results: list[bytes]) -> Response:
    """Sent an answer at a time, as joining them would hold each three times over."""
    pieces = deque([b'{"results":['])
    for place, result in enumerate(results):
        pieces.extend([b",", result] if place else [result])
    pieces.append(b"]}")

    async def in_turn() -> AsyncIterator[bytes]:
        while pieces:
            yield pieces.popleft()

    length = {"Content-Length": str(sum(map(len, pieces)))}
    return StreamingResponse(in_turn(), headers=length, media_type="application/json")


async def _requests_in(http: Request) -> list[bytes]:
    service, key = service_of(http), visit_of(http).key
    limit = min(service.settings.max_batch, key.per_minute) if key else service.settings.max_batch
    body = await read_body(http, large=True)
    requests = await parse_without_stalling(partial(split_batch, limit=limit), body)
    if key and requests:
        service.rates.spend(key, len(requests) - 1)  # One was counted at the door.
    return requests


async def _result(http: Request, body: bytes, reply_bytes: int) -> bytes:
    try:
        if reply_bytes > MAX_REPLY_MB * MEGABYTE:
            detail = f"requests: the answers passed {MAX_REPLY_MB} MB. Send this one again."
            raise Refusal(413, "too-large", detail)
        require_within(int(service_of(http).settings.max_body_mb * MEGABYTE), body)
        request = await parse_without_stalling(parse_request, body)
        return (await forecast_and_record(http, request, as_sent=body)).json
    except DatabaseUnavailable:
        raise
    except Exception as error:
        return orjson.dumps(await record_problem(http, error))

"""What is loaded and whether it works. None of it needs a key."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from renalcast.api.auth import bearer_token
from renalcast.api.context import service_of
from renalcast.api.problems import problem_responses
from renalcast.audit.database import DatabaseUnavailable
from renalcast.audit.scopes import Scope

router = APIRouter(tags=["Status"])


class Health(TypedDict):
    status: Literal["ok"]


class Models(TypedDict):
    models: list[dict[str, Any]]


@router.get("/v1/models", summary="The models in service, with their signals and treatments")
async def list_models(http: Request) -> Models:
    """A name alone gets the version marked `latest`: the one whose files were written last."""
    shelf = service_of(http).shelf
    return {
        "models": [
            each.describe() | {"latest": shelf.choose(each.name) is each}
            for each in reversed(shelf.checkpoints)
        ]
    }


@router.get("/healthz", summary="The process is alive")
async def health() -> Health:
    return {"status": "ok"}


@router.get("/readyz", summary="An answer could be recorded now", responses=problem_responses(503))
async def readiness(http: Request) -> Health:
    if not await service_of(http).recorder.is_writable():
        raise DatabaseUnavailable("it failed a trial write")
    return {"status": "ok"}


@router.get(
    "/metrics",
    summary="Prometheus metrics; an audit key adds live calibration",
    response_class=PlainTextResponse,
)
async def metrics(http: Request) -> Response:
    service = service_of(http)
    try:
        key = await service.keys.find(bearer_token(http) or "")
    except DatabaseUnavailable:
        key = None  # This is when the other metrics matter most.
    for_auditor = key is not None and Scope.AUDIT in key.scopes
    text = await asyncio.to_thread(service.metrics.render, for_auditor=for_auditor)
    return Response(text, media_type=CONTENT_TYPE_LATEST)

"""Live calibration: how the forecasts that were served have fared since."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from renalcast.api.auth import may_audit
from renalcast.api.bodies import json_response
from renalcast.api.context import service_of
from renalcast.api.problems import KEY_PROBLEMS
from renalcast.api.routes.page import PAGE_HEADERS
from renalcast.audit.monitoring import store
from renalcast.audit.monitoring.drift import Alarm, alarms
from renalcast.forecasts.fields import Time
from renalcast.web import STATIC_DIR

MAX_RESULTS = 20_000
_CATCH_UP_S = 3.0

router = APIRouter(tags=["The record"])


class MonitoringQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    caller: str | None = Field(None, description="A key's name.")
    model: str | None = Field(None, pattern="^[0-9a-f]{12,64}$", description="A model's version.")
    until: Time | None = Field(None, description="Leave out results drawn after this.")


class Drift(TypedDict):
    flagged: bool
    alarms: list[Alarm]


class Monitoring(TypedDict):
    """`signals` describes the latest 20,000 results. `up_to_date` is false during a backlog."""

    results_scored: int
    up_to_date: bool
    drift: Drift
    requests_left_out: dict[str, int]
    signals: list[dict[str, Any]]


@router.get(
    "/v1/monitoring",
    summary="Error and coverage of past forecasts, and whether they drift",
    dependencies=[Depends(may_audit)],
    response_model=Monitoring,
    responses=KEY_PROBLEMS,
)
async def monitoring(http: Request, query: Annotated[MonitoringQuery, Query()]) -> Response:
    service, which = service_of(http), store.ScoreFilter(query.caller, query.model, query.until)
    up_to_date = await service.monitor.catch_up(_CATCH_UP_S)
    scores = await service.database.run(store.latest_scores, which, MAX_RESULTS)
    found = await asyncio.to_thread(alarms, scores)
    return json_response(
        Monitoring(
            results_scored=await service.database.run(store.count_scores, which),
            up_to_date=up_to_date,
            drift={"flagged": bool(found), "alarms": found},
            requests_left_out=await service.database.run(store.count_left_out),
            signals=await asyncio.to_thread(_summarise, scores),
        )
    )


@router.get("/monitoring", include_in_schema=False)
async def monitoring_page() -> Response:
    """An empty frame. Its script asks for the figures with the viewer's key."""
    return FileResponse(STATIC_DIR / "monitoring" / "index.html", headers=PAGE_HEADERS)


def _summarise(scores: list[store.Score]) -> list[Any]:
    # Polars costs tens of megabytes, which a worker that is never asked need not carry.
    from renalcast.audit.monitoring.summary import summarise

    return summarise(scores)

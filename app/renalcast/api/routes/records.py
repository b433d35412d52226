"""Reading the record. Each read is itself committed before anything is shown."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from renalcast.api.auth import may_audit
from renalcast.api.bodies import json_response
from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import KEY_PROBLEMS, problem_responses
from renalcast.audit.records import Outcome, Record, exchange_json, find_answer
from renalcast.audit.search import CURSOR_PATTERN, Criteria, Summary, search, summary_of
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.fields import Time

router = APIRouter(tags=["The record"], dependencies=[Depends(may_audit)], responses=KEY_PROBLEMS)


class Exchange(TypedDict):
    request: dict[str, Any]
    response: Answer


class RecordPage(TypedDict):
    """Newest first. Pass `next` as `cursor` for the following page; it is null on the last."""

    records: list[Summary]
    next: str | None


class RecordQuery(BaseModel):
    # A mistyped filter must not widen the search to everyone.
    model_config = ConfigDict(extra="forbid")

    patient_id: str | None = None
    caller: str | None = Field(None, description="A key's name.")
    outcome: Outcome | None = None
    since: Time | None = Field(None, description="When it was recorded. In a URL, + is %2B.")
    until: Time | None = None
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=CURSOR_PATTERN)


@router.get(
    "/v1/forecasts/{id}",
    summary="A stored request, and its answer exactly as delivered",
    response_model=Exchange,
    responses=problem_responses(404),
)
async def get_forecast(http: Request, id: str) -> Response:
    return json_response(exchange_json(await read_forecast(http, id)).encode())


@router.get("/v1/records", summary="Search the record", response_model=RecordPage)
async def search_records(http: Request, query: Annotated[RecordQuery, Query()]) -> Response:
    service = service_of(http)
    criteria = Criteria(query.patient_id, query.caller, query.outcome, query.since, query.until)
    page = await service.database.run(search, criteria, query.limit, query.cursor)
    reason = f"search of {criteria}: {len(page.records)} records"
    await service.recorder.add(
        visit_of(http).record("read", reason=reason, patient_id=query.patient_id)
    )
    return json_response(RecordPage(records=list(map(summary_of, page.records)), next=page.next))


async def read_forecast(http: Request, forecast_id: str) -> Record:
    """The record of one answer, once this read of it is on record. The caller authorises."""
    service = service_of(http)
    record = await service.database.run(find_answer, forecast_id)
    await service.recorder.add(
        visit_of(http).record("read", reason=f"forecast {record.id}", patient_id=record.patient_id)
    )
    return record

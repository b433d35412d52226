"""The native JSON door."""

from fastapi import APIRouter, Depends, Request, Response

from renalcast.api.answering import forecast_and_record
from renalcast.api.auth import may_forecast
from renalcast.api.bodies import json_response, parse_without_stalling, read_body
from renalcast.api.openapi import json_body
from renalcast.api.problems import BODY_PROBLEMS
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.example import EXAMPLE_REQUEST
from renalcast.forecasts.request import ForecastRequest, parse_request

router = APIRouter(tags=["Forecasts"])


@router.post(
    "/v1/forecasts",
    summary="Forecast one patient under each plan",
    dependencies=[Depends(may_forecast)],
    openapi_extra=json_body(ForecastRequest, EXAMPLE_REQUEST),
    response_model=Answer,
    responses=BODY_PROBLEMS,
)
async def create_forecast(http: Request) -> Response:
    """The answer is committed to the record before it is sent."""
    body = await read_body(http)
    request = await parse_without_stalling(parse_request, body)
    recorded = await forecast_and_record(http, request, as_sent=body)
    return json_response(recorded.json)

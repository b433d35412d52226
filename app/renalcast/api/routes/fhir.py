"""The FHIR door: a Bundle in, and the same answer as the native route gives."""

import gc
from functools import partial

from fastapi import APIRouter, Depends, Request, Response

from renalcast.api.answering import forecast_and_record
from renalcast.api.auth import may_forecast
from renalcast.api.bodies import json_response, parse_without_stalling, read_body
from renalcast.api.context import service_of
from renalcast.api.openapi import json_body
from renalcast.api.problems import BODY_PROBLEMS
from renalcast.api.service import Service
from renalcast.fhir.example import EXAMPLE_BUNDLE_REQUEST
from renalcast.fhir.request import BundleRequest, Reading, parse_bundle_request, read_bundle
from renalcast.forecasts.answer import Answer

router = APIRouter(tags=["Forecasts"])


@router.post(
    "/v1/fhir/forecasts",
    summary="Forecast from a FHIR R4 Bundle",
    dependencies=[Depends(may_forecast)],
    openapi_extra=json_body(BundleRequest, EXAMPLE_BUNDLE_REQUEST),
    response_model=Answer,
    responses=BODY_PROBLEMS,
)
async def create_fhir_forecast(http: Request) -> Response:
    """The record keeps the facts that were read, never the Bundle."""
    reading = await parse_without_stalling(
        partial(_read, service_of(http)), await read_body(http, large=True)
    )
    recorded = await forecast_and_record(http, reading.request, amend=reading.amend)
    return json_response(recorded.json)


def _read(service: Service, data: bytes) -> Reading:
    """Parsed JSON holds no cycles, yet searching it for them would more than double the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        body = parse_bundle_request(data)
        vocabulary = service.shelf.choose(body.model).recipe.vocabulary
        reading = read_bundle(body, vocabulary, service.ehr.codes)
        del body  # Frees the Bundle before the collector can see it.
        return reading
    finally:
        if was_collecting:
            gc.enable()

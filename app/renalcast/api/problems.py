"""Every error leaves as an RFC 9457 problem document, and every refusal is recorded."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NotRequired

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from renalcast.api.context import service_of, visit_of
from renalcast.api.logs import log
from renalcast.audit.database import DatabaseUnavailable
from renalcast.audit.records import UnknownForecast
from renalcast.errors import InvalidRequest, RenalcastError

MEDIA_TYPE = "application/problem+json"


class Problem(TypedDict):
    """`detail` names the field and the fix. `code` is stable, for programs."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    field: NotRequired[str]
    request_id: str


class Refusal(RenalcastError):
    """A failure that only HTTP has, with its status."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        headers: Mapping[str, str] | None = None,
        *,
        field: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.headers = headers
        self.field = field


def unauthorized(detail: str, code: str = "unauthorized") -> Refusal:
    return Refusal(401, code, detail, {"WWW-Authenticate": "Bearer"})


async def problem_response(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(request, error)
    visit_of(request).problem = refusal.code
    problem = await record_problem(request, error, refusal)
    return Response(orjson.dumps(problem), refusal.status, refusal.headers, MEDIA_TYPE)


async def record_problem(
    request: Request, error: Exception, refusal: Refusal | None = None
) -> Problem:
    visit, service = visit_of(request), service_of(request)
    refusal = refusal or _as_refusal(request, error)
    service.metrics.problems.labels(refusal.code).inc()
    is_stray = isinstance(error, HTTPException) and refusal.status == 404  # Such as a favicon.
    if not is_stray and not isinstance(error, DatabaseUnavailable):
        try:
            reason = f"{refusal.code}: {refusal}"
            await service.recorder.add(visit.record("refused", refusal.status, reason=reason))
        except DatabaseUnavailable:
            log.warning("refusal not recorded", request_id=visit.request_id)
    problem = Problem(
        type="about:blank",
        title=HTTPStatus(refusal.status).phrase,
        status=refusal.status,
        detail=str(refusal),
        code=refusal.code,
        request_id=visit.request_id,
    )
    if refusal.field:
        problem["field"] = refusal.field
    return problem


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`, in the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses
    }


KEY_PROBLEMS = problem_responses(401, 403, 422, 429, 503)
BODY_PROBLEMS = problem_responses(401, 403, 408, 413, 415, 422, 429, 503)


def _as_refusal(request: Request, error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case DatabaseUnavailable():
            detail = "The database is unavailable, and nothing is answered off the record. Retry."
            return Refusal(503, error.code, detail, {"Retry-After": "2"})
        case UnknownForecast():
            return Refusal(404, error.code, str(error))
        case InvalidRequest():
            return Refusal(422, error.code, str(error), field=error.field)
        case RenalcastError():
            return Refusal(422, error.code, str(error))
        case RequestValidationError():
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"][1:])) or fault["loc"][0]
            problem = fault["msg"].removeprefix("Value error, ")
            return _as_refusal(request, InvalidRequest(field, problem))
        case HTTPException():
            code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
            detail = f"{error.detail}. The routes are listed at /docs."
            return Refusal(error.status_code, code, detail, error.headers)
    log.error("unexpected error", request_id=visit_of(request).request_id, exc_info=error)
    return Refusal(500, "internal-error", "The service failed. Its log has this request_id.")

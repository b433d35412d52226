"""What happens around every request: its id, its headers, its log line and its metrics."""

import os
import re
import time

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from renalcast.api.context import Visit, service_of
from renalcast.api.logs import log
from renalcast.api.loopback import refuse_foreigners
from renalcast.api.problems import problem_response

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_DEFAULT_HEADERS = {b"cache-control": b"no-store", b"x-content-type-options": b"nosniff"}
_POLLED_ROUTES = {"/healthz", "/readyz", "/metrics"}


class VisitMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, request, status = time.perf_counter(), Request(scope), 0
        service = service_of(request)
        visit = scope["renalcast.visit"] = Visit(scope, _request_id(request))

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = _with_defaults(list(message.get("headers", ())), visit)
            await send(message)

        try:
            if service.settings.no_auth:
                refuse_foreigners(request.headers)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise
            response = await problem_response(request, error)
            await response(scope, receive, send_with_headers)
        finally:
            service.queue.leave(visit)
            _report(request, visit, status, time.perf_counter() - started)
            # The two refer to each other, and would wait for the garbage collector.
            visit.scope = {}


def _request_id(request: Request) -> str:
    given = request.headers.get("x-request-id", "")
    return given if _REQUEST_ID.fullmatch(given) else os.urandom(16).hex()


def _with_defaults(headers: list[tuple[bytes, bytes]], visit: Visit) -> list[tuple[bytes, bytes]]:
    present = {name for name, _ in headers}
    defaults = [header for header in _DEFAULT_HEADERS.items() if header[0] not in present]
    return [*headers, *defaults, (b"x-request-id", visit.request_id.encode())]


def _report(request: Request, visit: Visit, status: int, seconds: float) -> None:
    metrics, route = service_of(request).metrics, visit.door
    metrics.requests.labels(route, status).inc()
    metrics.seconds.labels(route).observe(seconds)
    if status != 200 or route not in _POLLED_ROUTES:
        log.info(
            "request",
            request_id=visit.request_id,
            method=request.method,
            route=route,
            status=status,
            problem=visit.problem,
            caller=visit.caller,
            ms=round(1000 * seconds, 1),
        )

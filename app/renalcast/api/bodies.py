"""Reading request bodies within the limits, and writing JSON."""

import asyncio
import codecs
from collections.abc import Callable
from json import JSONDecodeError
from typing import Any, TypeVar

import numpy as np
import orjson
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import Refusal
from renalcast.api.settings import MEGABYTE
from renalcast.errors import InvalidRequest

T = TypeVar("T")

# Real requests and bundles spend more bytes than this on each value. A body of `[{},{},...`
# spends three, and would take twenty times its size once parsed.
_BYTES_PER_VALUE = 16
# Parsing less than this is quicker than handing it to a thread.
_SMALL_BYTES = 64_000


async def read_body(request: Request, *, large: bool = False) -> bytes:
    """Takes a place in the queue, so call it after authentication."""
    settings = service_of(request).settings
    limit = int(MEGABYTE * (settings.max_large_body_mb if large else settings.max_body_mb))
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    if request.headers.get("content-encoding", "identity") != "identity":
        raise Refusal(415, "compressed-body", "Content-Encoding: send the body uncompressed.")
    try:
        async with asyncio.timeout(settings.body_timeout_s):
            body = await _receive(request, limit)
    except (TimeoutError, ClientDisconnect):
        detail = f"body: it did not arrive whole within {settings.body_timeout_s:g} s."
        raise Refusal(408, "incomplete-body", detail) from None
    require_within(limit, body)
    return body.removeprefix(codecs.BOM_UTF8)


def require_within(limit_bytes: int, body: bytes) -> None:
    if len(body) > limit_bytes:
        raise _too_large(limit_bytes)
    max_values = limit_bytes // _BYTES_PER_VALUE
    if len(body) > max_values and _count_values(body) > max_values:
        raise Refusal(413, "too-large", f"body: it holds over {max_values:,} values. Send fewer.")


async def read_json(request: Request, *, large: bool = False) -> dict[str, Any]:
    return await parse_without_stalling(_json_object, await read_body(request, large=large))


async def parse_without_stalling(parse: Callable[[bytes], T], body: bytes) -> T:
    """Parses a large body on a thread, to keep health checks prompt."""
    return parse(body) if len(body) < _SMALL_BYTES else await asyncio.to_thread(parse, body)


def json_response(content: object, status: int = 200) -> Response:
    """`content` is JSON already if it is bytes."""
    body = content if isinstance(content, bytes) else orjson.dumps(content)
    return Response(body, status, media_type="application/json")


def invalid_json(error: JSONDecodeError) -> InvalidRequest:
    place = f"line {error.lineno}, column {error.colno}"
    return InvalidRequest("body", f"not valid JSON at {place}: {error.msg}.")


async def _receive(request: Request, limit: int) -> bytes:
    queue, visit = service_of(request).queue, visit_of(request)
    queue.enter(visit)
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise _too_large(limit)
        queue.grow(visit, len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


def _count_values(body: bytes) -> int:
    """An upper bound, as marks inside strings count too."""
    characters = np.frombuffer(body, np.uint8)
    return sum(int(np.count_nonzero(characters == mark)) for mark in b",[{")


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise invalid_json(error) from None
    if not isinstance(document, dict):
        raise InvalidRequest("body", "must be a JSON object.")
    return document


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "too-large", f"body: over the limit of {limit / MEGABYTE:g} MB. Send less.")

"""Cutting a batch into the JSON of each request. Parsed whole, it would be seven times the size."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from renalcast.api.bodies import invalid_json
from renalcast.errors import InvalidRequest

# Python's parser reads NaN, so that one patient's missing value does not refuse the rest. The
# hook drops each object, and lets other threads run, which keeps health checks prompt.
_SKIPPER = json.JSONDecoder(object_hook=lambda _: None)
_OPENING, _COMMA, _CLOSING = (
    re.compile(pattern.replace(" ", r"[ \t\r\n]*"))
    for pattern in (r' \{ "requests" : \[ ', " , ", r" \] \} \Z")
)


def split_batch(body: bytes, limit: int) -> list[bytes]:
    """Each request as it was sent."""
    try:
        requests = list(islice(_requests(body.decode()), limit + 1))
    except json.JSONDecodeError as error:
        raise invalid_json(error) from None
    except ValueError:
        raise InvalidRequest("body", "not UTF-8, or holds a number far too long.") from None
    except RecursionError:
        raise InvalidRequest("body", "nested too deeply to be a request.") from None
    if len(requests) > limit:
        raise InvalidRequest("requests", f"at most {limit} in one batch. Split it.")
    return requests


def _requests(text: str) -> Iterator[bytes]:
    mark = _OPENING.match(text)
    if mark and _CLOSING.match(text, mark.end()):
        return
    while mark:
        _, end = _SKIPPER.raw_decode(text, mark.end())
        yield text[mark.end() : end].encode()
        if _CLOSING.match(text, end):
            return
        mark = _COMMA.match(text, end)
    # Broken JSON is the better thing to report, if it is that.
    _SKIPPER.decode(text)
    raise InvalidRequest("requests", 'send {"requests": [...]}, with no other field.')

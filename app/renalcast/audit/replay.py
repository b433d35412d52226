"""Recomputing a stored answer from its request and the checkpoint that gave it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import orjson

from renalcast.audit.records import Record
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast

TOLERANCE = 0.001


@dataclass(frozen=True)
class Difference:
    path: str
    recorded: object
    replayed: object


def replay(record: Record, checkpoint: Checkpoint) -> list[Difference]:
    """Leaves out the answer's id, and the parts that its door had changed."""
    recorded = orjson.loads(record.response or "{}")
    sent = orjson.loads(record.request or "{}")
    request = parse_request({**sent, "as_of": sent.get("as_of") or recorded["as_of"]})
    answer = orjson.dumps(forecast(checkpoint, request), option=orjson.OPT_SERIALIZE_NUMPY)
    replayed = orjson.loads(answer)
    for part in ("id", *(record.amended or "").split()):
        recorded.pop(part, None)
        replayed.pop(part, None)
    return list(_differences("", recorded, replayed))


def _differences(path: str, recorded: Any, replayed: Any) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        for name in recorded | replayed:
            inner = f"{path}.{name}".removeprefix(".")
            yield from _differences(inner, recorded.get(name), replayed.get(name))
    elif isinstance(recorded, list) and isinstance(replayed, list):
        for place, pair in enumerate(zip_longest(recorded, replayed)):
            yield from _differences(f"{path}[{place}]", *pair)
    elif recorded != replayed and not _is_rounding(recorded, replayed):
        yield Difference(path, recorded, replayed)


def _is_rounding(recorded: object, replayed: object) -> bool:
    """Another processor, or other company in a batch, can tip the last digit shown."""
    if not (isinstance(recorded, float) and isinstance(replayed, float)):
        return False
    return abs(recorded - replayed) < TOLERANCE * 1.001

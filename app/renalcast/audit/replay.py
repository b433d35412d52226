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

TOLERANCE, RELATIVE_TOLERANCE = 0.001, 1e-5
_CURVES = {"mean", "median", "bands", "lower", "upper"}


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
    return list(_differences("", recorded, replayed, _tolerances(replayed)))


def _tolerances(answer: Any) -> dict[str, float]:
    """By unit. Paths hold about six digits, which is short of 0.001 for 1,000 µmol/L."""
    found: dict[str, float] = {}
    for plan in answer.get("plans", ()):
        for curves in plan["signals"].values():
            unit, largest = curves["unit"], max(map(abs, curves["mean"]))
            found[unit] = max(found.get(unit, TOLERANCE), RELATIVE_TOLERANCE * largest)
    return found


def _differences(
    path: str, recorded: Any, replayed: Any, by_unit: dict[str, float], tolerance: float = TOLERANCE
) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        tolerance = by_unit.get(recorded.get("unit", ""), tolerance)
        for name in recorded | replayed:
            inner, own = (
                f"{path}.{name}".removeprefix("."),
                tolerance if name in _CURVES else TOLERANCE,
            )
            yield from _differences(inner, recorded.get(name), replayed.get(name), by_unit, own)
    elif isinstance(recorded, list) and isinstance(replayed, list):
        for place, (one, other) in enumerate(zip_longest(recorded, replayed)):
            yield from _differences(f"{path}[{place}]", one, other, by_unit, tolerance)
    elif recorded != replayed and not _is_rounding(recorded, replayed, tolerance):
        yield Difference(path, recorded, replayed)


def _is_rounding(recorded: object, replayed: object, tolerance: float) -> bool:
    """Another processor or release can tip the last digit shown."""
    if not (isinstance(recorded, float) and isinstance(replayed, float)):
        return False
    return abs(recorded - replayed) < tolerance * 1.001

"""How much one worker takes on: its queue, and each key's share and rate."""

import math
import time
from dataclasses import dataclass

from renalcast.api.context import Visit
from renalcast.api.problems import Refusal
from renalcast.audit.keys import Key

# One key cannot fill the queue, so that a runaway caller leaves room for the others.
_KEY_SHARE = 0.75
_RETRY_SOON = {"Retry-After": "1"}


@dataclass
class _Place:
    key: Key | None
    size_bytes: int = 0


class Queue:
    """The requests in progress, bounded in number and in the bytes of their bodies."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self._max_requests = max_requests
        self._max_bytes = max_bytes
        self._places: dict[int, _Place] = {}
        self._size_bytes = 0

    def enter(self, visit: Visit) -> None:
        if len(self._places) >= self._max_requests:
            raise _overloaded()
        share = math.ceil(_KEY_SHARE * self._max_requests)
        if visit.key and len(self._places) >= share and self._held_by(visit.key) >= share:
            detail = f"This key already has {share} requests in progress. Retry shortly."
            raise Refusal(429, "too-many-at-once", detail, _RETRY_SOON)
        self._places.setdefault(id(visit), _Place(visit.key))

    def grow(self, visit: Visit, size_bytes: int) -> None:
        if self._size_bytes + size_bytes > self._max_bytes:
            self.leave(visit)  # At once, or uploads that race would all be refused.
            raise _overloaded()
        self._places[id(visit)].size_bytes += size_bytes
        self._size_bytes += size_bytes

    def leave(self, visit: Visit) -> None:
        if place := self._places.pop(id(visit), None):
            self._size_bytes -= place.size_bytes

    def _held_by(self, key: Key) -> int:
        return sum(place.key == key for place in self._places.values())


class Rates:
    """A token bucket for each key, which holds one minute's allowance."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def spend(self, key: Key, count: int = 1) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key.name, now), now) + count * 60 / key.per_minute
        wait_s = full_at - now - 60
        if wait_s > 1e-6:
            detail = f"This key is limited to {key.per_minute} requests or forecasts a minute."
            raise Refusal(429, "rate-limited", detail, {"Retry-After": str(math.ceil(wait_s))})
        self._full_at[key.name] = full_at


def _overloaded() -> Refusal:
    return Refusal(503, "overloaded", "The service is at capacity. Retry shortly.", _RETRY_SOON)

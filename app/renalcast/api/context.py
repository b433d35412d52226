"""What a route works with: the worker's long-lived parts, and the facts of one request."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.types import Scope

from renalcast.audit.records import Outcome, Record

if TYPE_CHECKING:
    from renalcast.api.service import Service
    from renalcast.audit.keys import Key


@dataclass
class Visit:
    scope: Scope = field(repr=False)
    request_id: str
    # A key's name, or for callers without one, "kind:name".
    caller: str | None = None
    key: Key | None = None
    # The code of the problem it was refused with.
    problem: str | None = None

    @property
    def door(self) -> str:
        """The route's template. The path itself may hold a patient's id or a signed link."""
        return getattr(self.scope.get("route"), "path", "other")

    def record(self, outcome: Outcome, status: int = 200, **facts: Any) -> Record:
        return Record(
            request_id=self.request_id,
            caller=self.caller,
            door=self.door,
            outcome=outcome,
            status=status,
            **facts,
        )


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def visit_of(request: Request) -> Visit:
    visit: Visit = request.scope["renalcast.visit"]
    return visit

"""Who gets in. Routes list `Depends(may_forecast)` or `Depends(may_audit)`."""

import asyncio
import time

from fastapi import Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from fastapi.security.utils import get_authorization_scheme_param

from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import Refusal, unauthorized
from renalcast.audit.database import Database
from renalcast.audit.keys import KEY_PREFIX, Key, digest, find_key
from renalcast.audit.scopes import Scope

ANONYMOUS = "local:anonymous"
# How long a revoked key can go on working.
_TRUST_S = 2.0


class KeyRing:
    """Remembers live keys briefly. Unknown ones are looked up, so a new key works at once."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lookups: dict[str, tuple[float, asyncio.Task[Key | None]]] = {}

    async def find(self, secret: str) -> Key | None:
        if not secret.startswith(KEY_PREFIX):
            return None
        key_digest, now = digest(secret), time.monotonic()
        started, lookup = self._lookups.get(key_digest, (now, None))
        if lookup is None or (lookup.done() and now - started > _TRUST_S):
            lookup = asyncio.create_task(self._look_up(key_digest))
            self._lookups[key_digest] = (now, lookup)
        return lookup.result() if lookup.done() else await asyncio.shield(lookup)

    async def _look_up(self, key_digest: str) -> Key | None:
        key = None
        try:
            key = await self._database.run(find_key, key_digest)
            return key
        finally:
            if key is None:
                del self._lookups[key_digest]


class _KeyWith(SecurityBase):
    """A dependency that also tells the explorer to offer a field for the key."""

    def __init__(self, scope: Scope) -> None:
        self.scheme_name = "key"
        self.model = HTTPBearer(description="A key from `renalcast keys create`.")
        self._scope = scope

    async def __call__(self, request: Request) -> None:
        await authorise(request, self._scope)


may_forecast = _KeyWith(Scope.FORECAST)
may_audit = _KeyWith(Scope.AUDIT)


def bearer_token(request: Request) -> str | None:
    scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
    return token if scheme.lower() == "bearer" and token else None


async def authorise(request: Request, scope: Scope) -> None:
    """Names the caller on the visit and counts the request against its key, or refuses."""
    service, visit, secret = service_of(request), visit_of(request), bearer_token(request)
    key = await service.keys.find(secret) if secret else None
    is_open = service.settings.no_auth and scope is Scope.FORECAST
    if key is None and is_open:
        visit.caller = ANONYMOUS
        return
    how = f"Make one with `renalcast keys create NAME --scope {scope}`"
    if key is None:
        fault = "the key is unknown or revoked" if secret else "a key is needed"
        detail = f"Authorization: {fault}. {how}, and send it as `Authorization: Bearer KEY`."
        raise unauthorized(detail)
    visit.caller, visit.key = key.name, key
    if scope not in key.scopes and not is_open:
        raise Refusal(403, "forbidden", f"Authorization: this key lacks the {scope} scope. {how}.")
    service.rates.spend(key)

"""Who gets in through the CDS Hooks door."""

from datetime import UTC, datetime

from fastapi import Request

from renalcast.api.auth import authorise, bearer_token
from renalcast.api.cds.tokens import Untrusted
from renalcast.api.context import service_of, visit_of
from renalcast.api.logs import log
from renalcast.api.problems import unauthorized
from renalcast.audit.keys import KEY_PREFIX, Key
from renalcast.audit.scopes import Scope
from renalcast.audit.used_tokens import use_token


async def authenticate(http: Request) -> None:
    """Lets in a trusted client's JWT, or else whoever may ask for a forecast."""
    service, token = service_of(http), bearer_token(http)
    if token is None or token.startswith(KEY_PREFIX) or not service.settings.cds_clients:
        await authorise(http, Scope.FORECAST)
        return
    # The route's own path, whatever prefix a proxy has put before it.
    audience = f"{service.settings.public_url}{visit_of(http).door}"
    try:
        verified = await service.ehr.tokens.verify(token, audience)
        issuer = verified.client.issuer
        if not await service.database.run(use_token, issuer, verified.id, verified.expires_at):
            raise Untrusted("its jti was used before")
    except Untrusted as fault:
        # The specification wants a bare refusal, so the cause goes to the operator alone.
        log.warning("client token refused", request_id=visit_of(http).request_id, cause=str(fault))
        raise unauthorized("Authorization: the token was not accepted.") from None
    scopes, per_minute = frozenset({Scope.FORECAST}), verified.client.per_minute
    key = Key(f"jwt:{issuer}", scopes, per_minute, datetime.now(UTC), None)
    visit_of(http).caller, visit_of(http).key = key.name, key
    service.rates.spend(key)

"""The parts of one worker that deal with an EHR, and who gets in through its door."""

from datetime import UTC, datetime

from fastapi import Request

from renalcast.api.auth import authorise, bearer_token
from renalcast.api.cds.outbound import Outbound
from renalcast.api.cds.prefetch import queries
from renalcast.api.cds.tokens import TokenVerifier, Untrusted
from renalcast.api.context import service_of, visit_of
from renalcast.api.logs import log
from renalcast.api.problems import Refusal
from renalcast.api.settings import Settings
from renalcast.audit.hooks import use_token
from renalcast.audit.keys import KEY_PREFIX, Key
from renalcast.audit.scopes import Scope
from renalcast.fhir.codes import load_codes


class Ehr:
    """A faulty code table or key file is raised here, at start-up."""

    def __init__(self, settings: Settings) -> None:
        self.codes = load_codes(settings.fhir_codes)
        self.queries = queries(self.codes)
        self.outbound = Outbound()
        self.tokens = TokenVerifier(settings.cds_clients, self.outbound)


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
        detail = "Authorization: the token was not accepted."
        raise Refusal(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"}) from None
    scopes, per_minute = frozenset({Scope.FORECAST}), verified.client.per_minute
    key = Key(f"jwt:{issuer}", scopes, per_minute, datetime.now(UTC), None)
    visit_of(http).caller, visit_of(http).key = key.name, key
    service.rates.spend(key)

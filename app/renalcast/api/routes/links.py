"""Signed links, each of which opens one stored forecast for a short while and nothing else."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import jwt
from fastapi import APIRouter, Request, Response

from renalcast.api.auth import bearer_token
from renalcast.api.bodies import json_response
from renalcast.api.context import service_of, visit_of
from renalcast.api.problems import Refusal, unauthorized
from renalcast.api.routes.records import read_forecast
from renalcast.audit.records import exchange_json

_ALGORITHM = "HS256"

router = APIRouter(include_in_schema=False)


def signed_link(http: Request, forecast_id: str, base_url: str) -> str:
    service = service_of(http)
    lifetime = timedelta(minutes=service.settings.link_minutes)
    return sign(forecast_id, base_url, service.link_secret, lifetime)


def sign(forecast_id: str, base_url: str, secret: bytes, lifetime: timedelta) -> str:
    """The token goes in the fragment, which browsers keep from servers, proxies and referrers."""
    claims = {"sub": forecast_id, "exp": datetime.now(UTC) + lifetime}
    token = jwt.encode(claims, jwt.Key.from_secret(secret, _ALGORITHM), _ALGORITHM)
    return f"{base_url.rstrip('/')}/#{urlencode({'forecast': forecast_id, 'token': token})}"


@router.get("/page/links/{id}")
async def open_link(http: Request, id: str) -> Response:
    try:
        jwt.decode(
            bearer_token(http) or "",
            jwt.Key.from_secret(service_of(http).link_secret, _ALGORITHM),
            [_ALGORITHM],
            subject=id,
            options={"require": ["exp", "sub"]},
        )
    except jwt.ExpiredSignatureError:
        raise _refusal("expired-link", "This link has expired.") from None
    except jwt.InvalidTokenError:
        raise _refusal("invalid-link", "This link is not valid.") from None
    visit_of(http).caller = "link:signed"
    return json_response(exchange_json(await read_forecast(http, id)).encode())


def _refusal(code: str, fault: str) -> Refusal:
    return unauthorized(f"{fault} Open the patient in the EHR again for a new one.", code)

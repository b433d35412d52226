"""The settings that connect the service to an EHR. Nothing is trusted until it is listed."""

import ipaddress
import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode

from renalcast.audit.scopes import DEFAULT_PER_MINUTE


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _from_json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('give a JSON list, [{"issuer": ..., "jwks_url": ...}]') from None


def _base_url(value: str) -> str:
    url = HttpUrl(value)
    if url.username or url.query or url.fragment or "*" in value:
        raise ValueError("give a plain base URL, such as https://ehr.example.org/fhir")
    return str(url).rstrip("/")


def _origin(value: str) -> str:
    if HttpUrl(value).path != "/":
        raise ValueError("give an origin with no path, such as https://ehr.example.org")
    return value


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Origin = Annotated[BaseUrl, AfterValidator(_origin)]


class TrustedClient(BaseModel):
    """An EHR that signs its calls, and where its public keys are."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    issuer: str = Field(min_length=1)
    jwks_url: str | None = None
    jwks_file: FilePath | None = None
    per_minute: PositiveInt = DEFAULT_PER_MINUTE

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if self.jwks_url is None and self.jwks_file is None:
            raise ValueError("give each client a jwks_url or a jwks_file")
        if self.jwks_url is not None and not _is_https_or_loopback(HttpUrl(self.jwks_url)):
            raise ValueError("a jwks_url must use https, or anyone on the path could swap the keys")
        return self


def _is_https_or_loopback(url: HttpUrl) -> bool:
    with suppress(ValueError):
        return url.scheme == "https" or ipaddress.ip_address(url.host or "").is_loopback
    return False


class EhrSettings(BaseSettings):
    # This service's address as the EHR calls it: the audience of tokens, and the base of links.
    public_url: BaseUrl | None = None
    cds_clients: Annotated[list[TrustedClient], NoDecode, BeforeValidator(_from_json)] = []
    cors_origins: Annotated[list[Origin], NoDecode, BeforeValidator(_split)] = []

    fhir_servers: Annotated[list[BaseUrl], NoDecode, BeforeValidator(_split)] = []
    # For all the fetching that one hook call does.
    fhir_timeout_s: PositiveFloat = 3.0
    # For each query.
    fhir_max_pages: PositiveInt = 50
    fhir_codes: Path | None = None

    @field_validator("cds_clients")
    @classmethod
    def _can_be_checked(
        cls, clients: list[TrustedClient], known: ValidationInfo
    ) -> list[TrustedClient]:
        # The Host header is the caller's to choose, so it cannot vouch for a token's audience.
        if clients and not known.data.get("public_url"):
            raise ValueError("set RENALCAST_PUBLIC_URL too, the address that tokens are made for")
        if len({client.issuer for client in clients}) < len(clients):
            raise ValueError("list each issuer once")
        return clients

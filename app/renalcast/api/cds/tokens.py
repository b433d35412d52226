"""Verifying the JWT with which an EHR signs each call (CDS Hooks 2.0, "Trusting CDS Clients")."""

import asyncio
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import jwt
import orjson

from renalcast.api.cds.outbound import Allowance, FetchFailed, Outbound
from renalcast.api.cds.settings import TrustedClient
from renalcast.api.logs import log
from renalcast.api.settings import MEGABYTE, InvalidSettings
from renalcast.fhir.elements import items

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_CLOCK_SKEW_S = 60
_LONGEST_LIFE_S = 24 * 3600
_FETCH_TIMEOUT_S = 3
_KEYS_FRESH_S = 300
# Keys that cannot be fetched again serve for this long, and no longer.
_KEYS_USABLE_S = 3600
# Tokens with made-up key ids must not turn into a flood of fetches.
_REFETCH_GAP_S = 5


class Untrusted(Exception):
    """The message is for the operator's log, and never quotes the token."""


@dataclass(frozen=True)
class Verified:
    """Signed by a listed client for this URL. Whether `id` was used before is still to check."""

    client: TrustedClient
    id: str
    expires_at: datetime


class KeySet:
    """One client's public keys. A file is read once, and a URL again as its keys rotate."""

    def __init__(self, client: TrustedClient, outbound: Outbound) -> None:
        self.client, self._outbound = client, outbound
        self._fetched: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()
        try:
            document = orjson.loads(client.jwks_file.read_bytes()) if client.jwks_file else None
            self._fixed = items(document["keys"]) if document is not None else []
        except (OSError, ValueError, KeyError, TypeError):
            problem = 'is not a JSON key set, {"keys": [...]}'
            raise InvalidSettings(f"RENALCAST_CDS_CLIENTS: {client.jwks_file} {problem}.") from None

    async def find(self, key_id: str) -> dict[str, Any] | None:
        if key := _with_id(self._fixed, key_id):
            return key
        if self._age_s() > _KEYS_FRESH_S or not _with_id(self._fetched, key_id):
            async with self._fetching:
                await self._refresh()
        return _with_id(self._fetched, key_id) if self._age_s() < _KEYS_USABLE_S else None

    def _age_s(self) -> float:
        return time.monotonic() - self._fetched_at

    async def _refresh(self) -> None:
        url = self.client.jwks_url
        if url is None or time.monotonic() - self._tried_at < _REFETCH_GAP_S:
            return
        try:
            async with asyncio.timeout(_FETCH_TIMEOUT_S):
                document = await self._outbound.get(url, {}, Allowance(MEGABYTE))
            self._fetched, self._fetched_at = items(document.get("keys")), time.monotonic()
        except (FetchFailed, TimeoutError) as error:
            cause = str(error) or "no answer in time"
            log.warning("key set not fetched", issuer=self.client.issuer, cause=cause)
        self._tried_at = time.monotonic()


def _with_id(keys: list[dict[str, Any]], key_id: str) -> dict[str, Any] | None:
    return next((k for k in keys if k.get("kid") == key_id and k.get("use", "sig") == "sig"), None)


class TokenVerifier:
    def __init__(self, clients: list[TrustedClient], outbound: Outbound) -> None:
        self._key_sets = {client.issuer: KeySet(client, outbound) for client in clients}

    async def verify(self, token: str, audience: str) -> Verified:
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            header, issuer = unverified["header"], unverified["payload"].get("iss")
            if not isinstance(issuer, str) or issuer not in self._key_sets:
                raise Untrusted("its iss is not listed")
            key_set = self._key_sets[issuer]
            key = await _signing_key(header, key_set)
            claims = jwt.decode(
                token,
                key,
                [key.algorithm_name],
                audience=audience,
                leeway=_CLOCK_SKEW_S,
                options={
                    "require": ["iss", "aud", "exp", "iat", "jti"],
                    "enforce_minimum_key_length": True,
                },
            )
            expires = float(claims["exp"])
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Untrusted(type(error).__name__) from None
        # The skew is for clocks that run ahead. An expired token is refused at once.
        if not 0 < expires - time.time() <= _LONGEST_LIFE_S or not claims["jti"]:
            raise Untrusted("its exp is past or over a day ahead, or its jti is empty")
        return Verified(key_set.client, claims["jti"], datetime.fromtimestamp(expires, UTC))


async def _signing_key(header: dict[str, Any], key_set: KeySet) -> jwt.PyJWK:
    algorithm, key_id = header.get("alg"), header.get("kid")
    if algorithm not in _ALGORITHMS:
        raise Untrusted("its alg is not an accepted asymmetric one")
    if str(header.get("typ")).upper() != "JWT" or not isinstance(key_id, str):
        raise Untrusted("its header lacks typ JWT or a kid")
    if header.get("jku", key_set.client.jwks_url) != key_set.client.jwks_url:
        raise Untrusted("its jku is not the jwks_url listed for its issuer")
    key = await key_set.find(key_id)
    if key is None or key.get("alg", algorithm) != algorithm:
        raise Untrusted("its issuer has no key with that kid and alg")
    return jwt.PyJWK(key, algorithm)

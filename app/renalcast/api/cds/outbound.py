"""The only requests that this service makes: JSON from addresses that the operator listed."""

import ssl
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import orjson

from renalcast.api.bodies import parse_without_stalling


class FetchFailed(Exception):
    """The message is safe to show and to store: it holds no URL, token or content."""


class Allowance:
    """The bytes that some fetches may bring in between them."""

    def __init__(self, size_bytes: float) -> None:
        self._left = size_bytes

    def spend(self, size_bytes: int) -> None:
        self._left -= size_bytes
        if self._left < 0:
            raise FetchFailed("the server sent more than the size limit")


class Outbound:
    @cached_property
    def _client(self) -> httpx.AsyncClient:
        # No proxy, redirect or cookie: a token goes to the address checked, and nowhere else.
        return httpx.AsyncClient(
            verify=ssl.create_default_context(),
            trust_env=False,
            follow_redirects=False,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # Uncompressed, so that the size limit holds before memory is spent.
            headers={"Accept-Encoding": "identity"},
            timeout=None,
        )

    async def get(
        self, url: httpx.URL | str, headers: dict[str, str], allowance: Allowance
    ) -> dict[str, Any]:
        """The caller sets the time limit, since it spans several requests."""
        chunks = []
        try:
            async with self._client.stream("GET", url, headers=headers) as response:
                if response.status_code != 200:
                    raise FetchFailed(f"the server answered with status {response.status_code}")
                async for chunk in response.aiter_raw():
                    allowance.spend(len(chunk))
                    chunks.append(chunk)
            document = await parse_without_stalling(orjson.loads, b"".join(chunks))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FetchFailed(f"the server could not be reached ({type(error).__name__})") from None
        except orjson.JSONDecodeError:
            document = None
        if not isinstance(document, dict):
            raise FetchFailed("the server's answer is not a JSON object")
        return document

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

"""The rules that make `--no-auth` safe: only this machine, and no other site's pages."""

import ipaddress
import re

from starlette.datastructures import Headers

from renalcast.api.problems import Refusal

_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_foreigners(headers: Headers) -> None:
    """A browser reaches loopback for any site: by a form or script, or by DNS rebinding."""
    host = headers.get("host", "")
    match = _HOST.fullmatch(host)
    if not match or not is_loopback(match["v6"] or match["name"]):
        raise Refusal(403, "foreign-host", "Host: with --no-auth, use localhost or 127.0.0.1.")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        detail = "Origin: with --no-auth, only this service's own pages may call it."
        raise Refusal(403, "foreign-origin", detail)

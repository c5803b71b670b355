"""Keeping an HTTP proxy out of the way, or saying that it is in it."""

import os
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

LOOPBACK = "localhost,127.0.0.1,::1"


def exempt_loopback() -> None:
    """Exempt loopback from any proxy, which would take a forwarded port for one of its own."""
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    if exempt != "*" and any(name.lower().endswith("_proxy") for name in os.environ):
        os.environ["no_proxy"] = ",".join(filter(None, [exempt, LOOPBACK]))


def is_proxied(url: str) -> bool:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        return False
    return bool({parts.scheme, "all"} & getproxies().keys()) and not proxy_bypass(parts.netloc)


def advice(url: str) -> str:
    """Return a sentence to follow the error of a request, if a proxy took the request."""
    if not is_proxied(url):
        return ""
    host = urlsplit(url).hostname
    return f" The request went to a proxy; if it should go directly, add {host} to no_proxy."

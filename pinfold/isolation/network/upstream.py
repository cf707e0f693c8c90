"""The user's own proxy, which ours passes allowed connections on to."""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from pinfold.isolation.network.rules import Rule, parse_rule


@dataclass(frozen=True)
class Upstream:
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]] = field(repr=False)
    """The user's credentials, which must never reach the sandbox."""


def upstream_for(destination: Rule, scheme: str, proxies: Mapping[str, str]) -> Upstream | None:
    """The proxy that the user's settings choose. Raises `OSError` if it cannot be used."""
    key = scheme if proxies.get(scheme) else "all"
    url = proxies.get(key)
    exceptions = re.split(r"[,\s]+", proxies.get("no", ""))
    if not url or any(_exempts(entry, destination) for entry in exceptions):
        return None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname:
            headers = []
            if parts.username:
                secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
                headers = [(b"Proxy-Authorization", b"Basic " + b64encode(secret))]
            tls = parts.scheme == "https"
            return Upstream(parts.hostname, parts.port or (443 if tls else 80), tls, headers)
    # The value may hold a password, so it is not repeated.
    raise OSError(f"{key.upper()}_PROXY on the host is not an http:// or https:// URL")


def _exempts(entry: str, destination: Rule) -> bool:
    """An entry of NO_PROXY is `*`, an address or range, or a name with its subdomains."""
    if entry == "*":
        return True
    if address := destination.address:
        with suppress(ValueError):
            return address in ip_network(entry, strict=False)
    with suppress(ValueError):
        rule = parse_rule(entry.lstrip("*."))
        return rule.covers(destination) or Rule(f"*.{rule.host}", rule.port).covers(destination)
    return False

"""Opens the connection for a destination: in the sandbox, from the host, or by the user's proxy."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pinfold.isolation.network.channel import Channel
from pinfold.isolation.network.gate import Gate, Unresolved
from pinfold.isolation.network.inside import Inside
from pinfold.isolation.network.rules import Rule
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.network.upstream import Upstream, upstream_for

CONNECT_TIMEOUT = 30.0
# An address that is not the last gets less, so that broken IPv6 does not use up a client's wait.
FALLBACK_TIMEOUT = 3.0
# Clients retry a refused connection but not a 403, so a server inside gets this long to come up.
STARTING_SERVER = 2.0


class Route(NamedTuple):
    channel: Channel
    upstream: Upstream | None = None
    """Set if the channel leads to the user's proxy."""
    is_inside: bool = False


class Router:
    def __init__(self, gate: Gate, uplink: Uplink, inside: Inside) -> None:
        self._gate, self._uplink, self._inside = gate, uplink, inside
        self._proxies = uplink.proxies()

    async def open(self, destination: Rule, scheme: str, *, tls: bool = False) -> Route:
        """Raises `Blocked` for what the policy forbids, and `OSError` for what is unreachable.

        `scheme` picks among the user's proxies. With `tls`, a direct connection is encrypted here.
        """
        assert destination.port
        if not tls and (channel := await self._server_inside(destination, destination.port)):
            return Route(channel, is_inside=True)
        try:
            addresses = await self._gate.admit(destination)
        except Unresolved:
            # Behind a company's proxy, often only the proxy can resolve outside names.
            if not (upstream := upstream_for(destination, scheme, self._proxies)):
                raise
        else:
            # A private address means something else at the proxy than it did when it was checked.
            is_public = all(Rule("*").covers(Rule(address)) for address in addresses)
            upstream = upstream_for(destination, scheme, self._proxies) if is_public else None
            if not upstream:
                tls_name = destination.host if tls else None
                return Route(await self._dial(addresses, destination.port, tls_name))
        tls_name = upstream.host if upstream.tls else None
        try:
            return Route(await self._dial([upstream.host], upstream.port, tls_name), upstream)
        except OSError as error:
            raise OSError(f"the user's proxy does not answer ({error})") from None

    async def _server_inside(self, destination: Rule, port: int) -> Channel | None:
        """`localhost` is the sandbox's own, but for the ports that the policy gives by number."""
        addresses = destination.loopback_addresses
        if not addresses:
            return None
        targets = [Rule(address, port) for address in addresses]
        rules = [rule for rule in self._gate.rules if any(map(rule.covers, targets))]
        if any(rule.port for rule in rules):
            return None
        loop = asyncio.get_running_loop()
        deadline = loop.time() + (0 if rules else STARTING_SERVER)
        while not (channel := await self._inside.connect(addresses, port)):
            if loop.time() >= deadline:
                break
            await asyncio.sleep(0.05)
        return channel

    async def _dial(self, hosts: Sequence[str], port: int, tls_name: str | None) -> Channel:
        for host in hosts[:-1]:
            with suppress(OSError):
                async with asyncio.timeout(FALLBACK_TIMEOUT):
                    return await self._uplink.dial(host, port, tls_name)
        async with asyncio.timeout(CONNECT_TIMEOUT):
            return await self._uplink.dial(hosts[-1], port, tls_name)

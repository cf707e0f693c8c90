"""The world outside the sandbox, as the proxy sees it."""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from functools import cached_property

from pinfold.isolation.network.channel import Channel, HostChannel
from pinfold.isolation.network.rules import Rule
from pinfold.isolation.worker.wire import CHUNK


class Uplink:
    """Give `open_sandbox` a subclass to change any of this. The policy is applied on top of it."""

    async def ask(self, wanted: Rule) -> bool:
        """Whether a person allows this destination, which the policy does not.

        The connection waits, and questions come one at a time. A yes holds for the sandbox's
        life. It is for the subclass to remember a no, and to keep to the administrator's ceiling.
        """
        return False

    async def resolve(self, name: str) -> list[str]:
        """The addresses of a name, best first. Raises `OSError` if it has none."""
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        return [str(address[0]) for *_, address in found]

    async def dial(self, host: str, port: int, tls_name: str | None = None) -> Channel:
        """Connect to a checked address or to the user's own proxy, with TLS if given a name."""
        tls = self._tls if tls_name else None
        return HostChannel(
            *await asyncio.open_connection(
                host, port, ssl=tls, server_hostname=tls_name, limit=CHUNK
            )
        )

    def is_own(self, address: str) -> bool:
        """Whether this is an address of the host itself, behind whatever firewall it has."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            # This only looks up the route. A datagram socket sends nothing when it connects.
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect((address, 9))
                return bool(probe.getsockname()[0] == probe.getpeername()[0])
        except OSError:
            return False

    def proxies(self) -> Mapping[str, str]:
        """The user's own proxy settings, under the keys `http`, `https`, `all` and `no`."""
        from urllib.request import getproxies_environment

        return getproxies_environment()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

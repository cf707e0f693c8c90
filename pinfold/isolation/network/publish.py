"""Offers ports of the sandbox on the host's loopback."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.network.channel import Channel, HostChannel, serving, splice
from pinfold.isolation.network.inside import Inside
from pinfold.isolation.network.rules import LOCALHOST
from pinfold.isolation.supervisor import Worker


class Publisher(Companion):
    """Holds the host's ports from the start, and while one worker gives way to the next."""

    def __init__(self, ports: Iterable[tuple[int, int]]) -> None:
        self._servers: dict[socket.socket, int] = {}
        for host_port, port in ports:
            for address in LOCALHOST:
                self._bind(address, host_port, port)

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        inside = Inside(worker.link)

        async def relay(port: int, client: Channel) -> None:
            if server := await inside.connect(LOCALHOST, port):
                with server:
                    await splice(client, server)

        async with AsyncExitStack() as stack:
            for server, port in self._servers.items():
                service = serving(partial(_accept, server), partial(relay, port))
                await stack.enter_async_context(service)
            yield

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _bind(self, address: str, host_port: int, port: int) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            server = socket.create_server((address, host_port), family=family)
        except OSError as error:
            if family == socket.AF_INET6 and error.errno != errno.EADDRINUSE:
                return  # This host has no IPv6.
            self.close()
            cause = os.strerror(error.errno or 0)
            raise SandboxUnavailable(
                f"Port {host_port} of the host cannot be published ({cause}). "
                f"Choose another with --publish HOST_PORT:{port}."
            ) from None
        server.setblocking(False)
        self._servers[server] = port


async def _accept(server: socket.socket) -> Channel:
    connection, _ = await asyncio.get_running_loop().sock_accept(server)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return HostChannel(*await asyncio.open_connection(sock=connection))

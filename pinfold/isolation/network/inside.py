"""The sandbox's own loopback, as the host reaches it through the worker."""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pinfold.isolation.errors import SandboxLost
from pinfold.isolation.link import Link
from pinfold.isolation.network.channel import Channel


class SandboxChannel(Channel):
    def __init__(self, link: Link) -> None:
        self.reader, self.writer = link.reader(), link.writer()

    async def read(self) -> bytes:
        return await self.reader.read()

    async def write(self, data: bytes) -> None:
        await self.writer.write(data)

    def end(self) -> None:
        self.writer.close()

    def close(self) -> None:
        self.writer.close()
        self.reader.close()


class Listener(NamedTuple):
    port: int
    accept: Callable[[], Awaitable[Channel]]


class Inside:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._listeners = itertools.count()

    async def listen(self, address: str, port: int = 0) -> Listener:
        number = next(self._listeners)
        port = await self._link.ask("listen", int, listener=number, address=address, port=port)
        return Listener(port, partial(self._open, "accept", listener=number))

    async def connect(self, addresses: Sequence[str], port: int) -> Channel | None:
        """A connection to the first of these addresses at which something listens."""
        for address in addresses:
            try:
                return await self._open("connect", address=address, port=port)
            except SandboxLost:
                raise
            except OSError:
                continue
        return None

    async def _open(self, op: str, **fields: Any) -> Channel:
        ticket, opened = self._link.expect()
        channel = SandboxChannel(self._link)
        fields |= {"ticket": ticket, "source": channel.reader.number, "sink": channel.writer.number}
        try:
            await self._link.ask(op, object, **fields)
            await opened
        except BaseException:
            self._link.abandon(ticket)
            channel.close()
            raise
        return channel

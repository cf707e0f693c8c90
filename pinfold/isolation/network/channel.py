"""A TCP connection, the same whether it is the host's or the sandbox's, and how two are joined."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Self

from pinfold.isolation.errors import SandboxLost
from pinfold.isolation.worker.wire import CHUNK

# For each listener. Further connections wait in its backlog until one of these has ended.
MAX_CONNECTIONS = 200
# Seconds of silence that end a connection which one side has closed. It may have gone for good.
HALF_CLOSED_SILENCE = 120.0


class Channel:
    """Leaving it as a context closes it."""

    async def read(self) -> bytes:
        """What has arrived, as soon as there is any; empty at the end."""
        raise NotImplementedError

    async def write(self, data: bytes) -> None:
        raise NotImplementedError

    def end(self) -> None:
        """Write no more. Reading goes on."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class HostChannel(Channel):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self) -> bytes:
        return await self._reader.read(CHUNK)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    def end(self) -> None:
        if self._writer.can_write_eof():
            with suppress(OSError):
                self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


class Silence:
    """`async with limit` raises `TimeoutError` when a half-closed connection stays silent."""

    def __init__(self) -> None:
        self.limit = asyncio.timeout(None)

    def half_closed(self) -> None:
        if not self.limit.expired():
            self.limit.reschedule(asyncio.get_running_loop().time() + HALF_CLOSED_SILENCE)

    def broken(self) -> None:
        """Bytes have passed, so the wait starts again."""
        if self.limit.when() is not None:
            self.half_closed()


async def splice(one: Channel, other: Channel) -> None:
    """Carry bytes both ways until both sides have ended."""
    silence = Silence()

    async def carry(source: Channel, target: Channel) -> None:
        # A side that stops reading may still have an answer on its way, so that is no failure.
        with suppress(OSError):
            while data := await source.read():
                await target.write(data)
                silence.broken()
        target.end()
        silence.half_closed()

    with suppress(TimeoutError):
        async with silence.limit:
            await asyncio.gather(carry(one, other), carry(other, one))


@asynccontextmanager
async def serving(
    accept: Callable[[], Awaitable[Channel]], handle: Callable[[Channel], Awaitable[None]]
) -> AsyncIterator[None]:
    """Handle connections in the background for as long as the block lasts."""
    room = asyncio.Semaphore(MAX_CONNECTIONS)

    async def attend(channel: Channel) -> None:
        _keep_freed_buffers()
        try:
            with channel, suppress(OSError):
                await handle(channel)
        except Exception:
            logging.getLogger(__name__).exception("A connection of the sandbox failed")
        finally:
            room.release()

    async def listen() -> None:
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                try:
                    connections.create_task(attend(await accept()))
                except SandboxLost:
                    return
                except OSError:  # Most likely out of descriptors, which passes.
                    room.release()
                    await asyncio.sleep(0.1)

    listening = asyncio.create_task(listen())
    try:
        yield
    finally:
        listening.cancel()
        await asyncio.wait([listening])


@cache
def _keep_freed_buffers() -> None:
    """Halve the CPU time of a download, which would go to page faults.

    glibc hands each chunk's memory back to the kernel, until it has seen a larger block freed.
    """
    bytes(4 * 2**20)

"""The host's end of the connection to one worker: requests and byte streams, multiplexed.

Whatever runs in a sandbox may have taken the worker over. So frames are capped in size, a stream
cannot send more than its window, and any breach of the protocol ends the sandbox.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar, cast

from pinfold.isolation.bootstrap import worker_code
from pinfold.isolation.errors import SandboxLost
from pinfold.isolation.worker import wire

T = TypeVar("T")

# A worker that takes longer than this to acknowledge a cancellation is given up.
PATIENCE = 5.0
# So is one that says nothing, even to a ping, for this many times as long.
MAX_SILENCE = 12

Explain = Callable[[int, str, str | None, str | None], OSError]
"""Makes the exception for a failure's errno, message, path and policy rule."""


class Link(asyncio.Protocol):
    def __init__(self, explain: Explain, unwrap: Callable[[bytes], bytes] | None = None) -> None:
        self._explain, self._unwrap = explain, unwrap
        self._loop = asyncio.get_running_loop()
        self._parser = wire.FrameParser()
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._readers: dict[int, Reader] = {}
        self._writers: dict[int, Writer] = {}
        self._loss: str | None = None
        self._silence = 0
        self._newest_job = self._idle_after = 0
        self.disconnected: asyncio.Future[str | None] = self._loop.create_future()
        """Done when the connection is over; it holds our reason, if we cut it."""

    async def ask(self, op: str, shape: type[T], payload: bytes = b"", **fields: Any) -> T:
        """Call a method of the worker's `Operations`, whose reply must be of type `shape`."""
        number, reply = self.expect()
        self.send(wire.REQUEST, number, {"op": op, **fields}, payload)
        return self.checked(await reply, shape)

    def checked(self, value: Any, shape: type[T]) -> T:
        if shape is bytes and value is None:
            return cast(T, b"")
        if not isinstance(value, shape):
            raise self.reject(f"a reply that is no {shape.__name__}")
        return value

    def reject(self, what: str) -> SandboxLost:
        """Give up a worker that sent `what`."""
        reason = f"its worker sent {what}"
        self.cut(reason)
        return SandboxLost(reason)

    def expect(self) -> tuple[int, "asyncio.Future[Any]"]:
        """A number for the worker to answer to, and the future of that answer."""
        if self._loss is not None:
            raise SandboxLost(self._loss)
        number = next(self._numbers)
        reply = self._replies[number] = self._loop.create_future()
        return number, reply

    def expect_job(self) -> tuple[int, "asyncio.Future[Any]"]:
        """`expect`, for the exit code of a process."""
        self._newest_job, exit_code = self.expect()
        return self._newest_job, exit_code

    @property
    def is_idle(self) -> bool:
        """Whether no process is left in the sandbox, by the worker's word."""
        return self._idle_after == self._newest_job

    def abandon(self, number: int) -> None:
        """Expect no answer to this number after all."""
        if reply := self._replies.pop(number, None):
            reply.cancel()

    async def settle(self, op: str = "ping", **fields: Any) -> None:
        """Clean up with `op`, and wait until the worker has done all it was asked, or is gone."""
        try:
            async with asyncio.timeout(PATIENCE):
                await self.ask(op, object, **fields)
        except TimeoutError:
            self.cut("its worker stopped answering")
        except SandboxLost:
            return

    def reader(self) -> "Reader":
        """A stream from the sandbox. Name its `number` in the request that starts it."""
        reader = Reader(self, next(self._numbers))
        self._readers[reader.number] = reader
        return reader

    def writer(self) -> "Writer":
        """A stream into the sandbox. Name its `number` in the request that starts it."""
        writer = Writer(self, next(self._numbers))
        self._writers[writer.number] = writer
        return writer

    def send(self, kind: int, number: int, fields: Any = None, payload: bytes = b"") -> None:
        if not self._transport.is_closing():
            self._transport.write(wire.pack(kind, number, fields, payload))

    def cut(self, reason: str | None = None) -> None:
        """Close the connection, which ends the worker and all that it started."""
        if not self.disconnected.done():
            self.disconnected.set_result(reason)
        self._watchdog.cancel()
        self._transport.abort()

    def fail_everything(self, reason: str) -> None:
        """Called once the connection is over and the cause is known."""
        self._loss = reason
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(SandboxLost(reason))
                reply.exception()  # Nobody may be waiting, and asyncio would log that.
        streams: list[_Stream] = [*self._readers.values(), *self._writers.values()]
        for stream in streams:
            stream.finish(SandboxLost(reason))
        self._replies.clear()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(worker_code())
        self._watchdog = self._loop.call_later(PATIENCE, self._check_pulse)

    def eof_received(self) -> None:
        # An engine closes only its sending half, and would never take what we have yet to write.
        self.cut()

    def connection_lost(self, exc: Exception | None) -> None:
        self.cut()

    def data_received(self, data: bytes) -> None:
        self._silence = 0
        try:
            for frame in self._parser.feed(self._unwrap(data) if self._unwrap else data):
                self._take(*frame)
        except (ValueError, RecursionError) as error:
            self.reject(f"what the protocol does not allow ({error})")

    def _check_pulse(self) -> None:
        self._silence += 1
        self._watchdog = self._loop.call_later(PATIENCE, self._check_pulse)
        if self._silence == 2:
            self.send(wire.REQUEST, next(self._numbers), {"op": "ping"})
        elif self._silence > MAX_SILENCE:
            self.cut("its worker stopped answering")

    def _take(self, kind: int, number: int, fields: Any, payload: bytes) -> None:
        if kind in (wire.REPLY, wire.FAILURE):
            failure = self._failure(fields) if kind == wire.FAILURE else None
            reply = self._replies.pop(number, None)
            if reply is None or reply.done():
                return
            if failure:
                reply.set_exception(failure)
            else:
                reply.set_result(payload or fields)
        elif kind == wire.IDLE:
            self._idle_after = number
        elif kind == wire.DATA and (reader := self._readers.get(number)):
            reader.receive(payload)
        elif kind == wire.END and (reader := self._readers.get(number)):
            reader.finish()
        elif kind == wire.ACK and (writer := self._writers.get(number)):
            writer.acknowledge(fields)
        elif kind == wire.STOP and (writer := self._writers.get(number)):
            writer.finish(BrokenPipeError("The other end no longer reads"))

    def _failure(self, fields: Any) -> OSError:
        match fields:
            case {
                "errno": int(code),
                "message": str(message),
                "path": str() | None as path,
                "rule": str() | None as rule,
            }:
                return self._explain(code, message[:1000], path and path[:4096], rule)
        raise ValueError("a malformed failure")


class _Stream:
    def __init__(self, link: Link, number: int) -> None:
        self._link, self.number = link, number
        self._changed = asyncio.Event()
        self._finished = False
        self._error: OSError | None = None

    def finish(self, error: OSError | None = None) -> None:
        self._finished, self._error = True, error
        self._link._readers.pop(self.number, None)
        self._link._writers.pop(self.number, None)
        self._changed.set()

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()


class Reader(_Stream):
    """Bytes from the sandbox. While they are not read, their source is made to wait."""

    def __init__(self, link: Link, number: int) -> None:
        super().__init__(link, number)
        self._chunks: deque[bytes] = deque()
        self._unacknowledged = 0

    async def read(self) -> bytes:
        """All that has arrived, as soon as there is any; empty at the end."""
        while not self._chunks and not self._finished:
            await self._wait()
        if self._error and not self._chunks:
            raise self._error
        data = b"".join(self._chunks)
        self._chunks.clear()
        if self._unacknowledged >= wire.WINDOW // 4 and not self._finished:
            self._link.send(wire.ACK, self.number, self._unacknowledged)
            self._unacknowledged = 0
        return data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    def close(self) -> None:
        """Take no more. The source sees a closed pipe or socket."""
        if not self._finished:
            self._link.send(wire.STOP, self.number)
            self.finish()

    def receive(self, data: bytes) -> None:
        self._unacknowledged += len(data)
        if not data or self._unacknowledged > wire.WINDOW + wire.MAX_LEFTOVER:
            raise ValueError("an empty chunk, or more than the stream's window")
        self._chunks.append(data)
        self._changed.set()


class Writer(_Stream):
    """Bytes into the sandbox."""

    def __init__(self, link: Link, number: int) -> None:
        super().__init__(link, number)
        self._credit = wire.WINDOW

    async def write(self, data: bytes) -> None:
        """Wait for room and send. Raises `BrokenPipeError` if the other end has closed."""
        sent = 0
        while sent < len(data):
            while self._credit <= 0 and not self._finished:
                await self._wait()
            if self._finished:
                raise self._error or BrokenPipeError("The stream is closed")
            chunk = data[sent : sent + min(wire.CHUNK, self._credit)]
            self._link.send(wire.DATA, self.number, None, chunk)
            self._credit -= len(chunk)
            sent += len(chunk)

    def close(self) -> None:
        """Give the other end its end of input, after what was written."""
        if not self._finished:
            self._link.send(wire.END, self.number)
            self.finish()

    def acknowledge(self, size: Any) -> None:
        if not isinstance(size, int) or not 0 <= size <= wire.WINDOW - self._credit:
            raise ValueError("an acknowledgement of more than was sent")
        self._credit += size
        self._changed.set()

"""Carries bytes between the host and the sandbox's pipes and sockets, with flow control."""

from __future__ import annotations

import os

from . import wire
from .reactor import Reactor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Output that nobody wants is drained at a chunk per pause, so that `yes &` cannot take a core.
DISCARD_PAUSE = 0.005
# A short command's start, end of output and exit code then cross the boundary in one write.
HOLD = 0.008


class Host:
    """The worker's end of the connection."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._outbox = bytearray()
        self._is_urgent = False
        self.reactor = Reactor()
        self.sources: dict[int, Source] = {}
        self.sinks: dict[int, Sink] = {}

    def send(self, kind: int, number: int, fields: object = None, payload: bytes = b"") -> None:
        """Send a frame when this step of the reactor ends, or now if much is waiting."""
        self._outbox += wire.pack(kind, number, fields, payload)
        self._is_urgent = True
        if len(self._outbox) >= wire.CHUNK // 4:
            self._flush()

    def send_soon(self, kind: int, number: int, fields: object = None) -> None:
        """Send a frame with the next one, or after `HOLD` seconds."""
        if not self._outbox:
            self.reactor.after(HOLD, self._flush)
        self._outbox += wire.pack(kind, number, fields)

    def step(self) -> None:
        self.reactor.step()
        if self._is_urgent:
            self._flush()

    def _flush(self) -> None:
        self.reactor.cancel(self._flush)
        unsent, self._outbox, self._is_urgent = memoryview(self._outbox), bytearray(), False
        try:
            while unsent:
                unsent = unsent[os.write(self._fd, unsent) :]
        except ConnectionError:
            raise SystemExit from None

    def fail(self, number: int, error: OSError) -> None:
        failure = {
            "errno": error.errno or 0,
            "message": error.strerror or str(error),
            "path": error.filename,
            "rule": getattr(error, "rule", None),
        }
        self.send(wire.FAILURE, number, failure)


class Source:
    """Sends what a descriptor gives to the host, and owns the descriptor."""

    def __init__(self, host: Host, number: int, fd: int) -> None:
        self._host, self._number, self._fd = host, number, fd
        self._credit = wire.WINDOW
        os.set_blocking(fd, False)
        host.sources[number] = self
        host.reactor.when_readable(fd, self._forward)

    @property
    def is_open(self) -> bool:
        return self._number in self._host.sources

    def acknowledge(self, size: int) -> None:
        self._credit += size
        if self._credit > 0:
            self._host.reactor.when_readable(self._fd, self._forward)

    def stop(self) -> None:
        self._leave_host()
        os.close(self._fd)

    def detach(self) -> None:
        """End the stream with what waits in the pipe, and let those who write to it live on."""
        if not self.is_open:
            return
        if data := self._read(wire.MAX_LEFTOVER):
            self._host.send(wire.DATA, self._number, None, data)
        self._leave_host()
        self._discard_later()

    def _forward(self) -> None:
        data = self._read(min(wire.CHUNK, self._credit))
        if data == b"":
            self.stop()
        elif data:
            self._host.send(wire.DATA, self._number, None, data)
            self._credit -= len(data)
            if self._credit <= 0:
                self._host.reactor.forget(self._fd)

    def _leave_host(self) -> None:
        del self._host.sources[self._number]
        self._host.reactor.forget(self._fd)
        self._host.send_soon(wire.END, self._number)

    def _discard(self) -> None:
        self._host.reactor.forget(self._fd)
        if self._read(wire.CHUNK) == b"":
            os.close(self._fd)
        else:
            self._discard_later()

    def _discard_later(self) -> None:
        reactor = self._host.reactor
        reactor.after(DISCARD_PAUSE, lambda: reactor.when_readable(self._fd, self._discard))

    def _read(self, size: int) -> bytes | None:
        try:
            return os.read(self._fd, size)
        except BlockingIOError:
            return None
        except OSError:
            return b""


class Sink:
    """Writes what the host sends to a descriptor, and calls `close` when that is over."""

    def __init__(self, host: Host, number: int, fd: int, close: Callable[[], None]) -> None:
        self._host, self._number, self._fd, self._close = host, number, fd, close
        self._pending = bytearray()
        self._ended = False
        os.set_blocking(fd, False)
        host.sinks[number] = self

    def write(self, data: bytes) -> None:
        self._pending += data
        self._flush()

    def end(self) -> None:
        self._ended = True
        self._flush()

    def stop(self) -> None:
        if self._host.sinks.pop(self._number, None):
            self._host.reactor.forget(self._fd)
            self._close()
            self._host.send(wire.STOP, self._number)

    def _flush(self) -> None:
        try:
            if self._pending:
                written = os.write(self._fd, self._pending)
                del self._pending[:written]
                self._host.send(wire.ACK, self._number, written)
        except BlockingIOError:
            pass
        except OSError:
            self.stop()
            return
        if self._pending:
            self._host.reactor.when_writable(self._fd, self._flush)
        elif self._ended:
            self.stop()
        else:
            self._host.reactor.forget(self._fd)

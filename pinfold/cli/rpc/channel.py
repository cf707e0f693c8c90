"""The client's two streams, as lines.

Each has a thread. That works on pipes, sockets, files and terminals alike, leaves the flags of a
shared descriptor alone, and lets a client write without reading, or read without writing.
"""

import asyncio
import os
import select
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from pinfold.core.messages import Json
from pinfold.core.session.lines import encode

MAX_LINE_BYTES = 64 << 20
MAX_UNREAD_BYTES = 16 << 20
"""How far the client may fall behind before the agent waits for it."""
LAST_WORDS_SECONDS = 0.5
"""After a signal, how long the client has to read what is left."""


class Channel:
    def __init__(self, source: int, sink: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unwritten: list[bytes] = []
        self._unread_bytes = 0
        self._is_open = True
        self._changed = threading.Condition()
        self.finished: asyncio.Future[OSError | None] = self._loop.create_future()
        """Done when nothing more will be written: with the error, if the client has gone."""
        threading.Thread(target=self._read, args=[source], daemon=True).start()
        threading.Thread(target=self._write, args=[sink], daemon=True).start()

    async def receive(self) -> bytes | None:
        """The next line, or None at the end. One over `MAX_LINE_BYTES` is cut just past that."""
        return await self._lines.get()

    def send(self, record: Json) -> None:
        self.send_line(encode(record))

    def send_line(self, line: bytes) -> None:
        """Queue a line. While the client is too far behind this blocks, and so does the agent."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._unread_bytes < MAX_UNREAD_BYTES or not self._is_open
            )
            if self._is_open:
                self._unwritten.append(line)
                self._unread_bytes += len(line)
                self._changed.notify_all()

    def close(self) -> None:
        """Take no more lines. Those that are queued still go out."""
        with self._changed:
            self._is_open = False
            self._changed.notify_all()

    def _read(self, source: int) -> None:
        with suppress(OSError):  # A socket that was reset has ended, too.
            for line in _split_lines(_chunks(source)):
                self._in_loop(self._lines.put_nowait, line)
        self._in_loop(self._lines.put_nowait, None)

    def _write(self, sink: int) -> None:
        failure = None
        try:
            while data := self._next_batch():
                _write_all(sink, data)
                with self._changed:
                    self._unread_bytes -= len(data)
                    self._changed.notify_all()
        except OSError as error:
            failure = BrokenPipeError() if isinstance(error, ConnectionError) else error
            self.close()
        self._in_loop(self.finished.set_result, failure)

    def _next_batch(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._unwritten or not self._is_open)
            lines, self._unwritten = self._unwritten, []
        return b"".join(lines)

    def _in_loop(self, function: Callable[[Any], object], argument: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, argument)


@asynccontextmanager
async def open_channel() -> AsyncIterator[Channel]:
    """Take stdin and stdout for good. Whatever else this process prints then goes to stderr.

    On leaving, waits until all is written, or raises the `OSError` that prevented it.
    """
    channel = Channel(os.dup(0), os.dup(1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(sys.stderr.fileno(), 1)
    sys.stdout = sys.stderr
    patience: float | None = LAST_WORDS_SECONDS
    try:
        yield channel
        patience = None
    finally:
        channel.close()
        await asyncio.wait([channel.finished], timeout=patience)
    if failure := channel.finished.result():
        raise failure


def _split_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Only LF ends a line: U+2028 and the like may stand in a JSON string."""
    line = bytearray()
    for chunk in chunks:
        for number, piece in enumerate(chunk.split(b"\n")):
            if number:
                yield bytes(line)
                line.clear()
            line += piece[: MAX_LINE_BYTES + 1 - len(line)]
    if line:
        yield bytes(line)


# The client may have made its descriptors non-blocking, so these two wait with `select`.


def _chunks(source: int) -> Iterator[bytes]:
    while select.select([source], [], []) and (chunk := os.read(source, 1 << 16)):
        yield chunk


def _write_all(sink: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(sink, rest) :]
        except BlockingIOError:
            select.select([], [sink], [])

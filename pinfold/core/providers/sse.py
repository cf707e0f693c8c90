"""Reads server-sent events whose data is JSON, as servers really send them."""

import json
from collections.abc import Iterator

from pinfold.core.messages import Json
from pinfold.core.model import ProviderError

MAX_EVENT_BYTES = 64 * 1024 * 1024


class EventReader:
    """Event names are skipped: every API repeats them in the data.

    A server may leave out the blank line between events, or the last newline, or ignore the
    request for a stream and send one JSON document, which then is the only event.
    """

    def __init__(self) -> None:
        self.said_done = False
        self._line = bytearray()
        self._data = bytearray()
        """The lines of an event that spans several."""
        self._document: bytearray | None = bytearray()
        """All that has come, until it turns out to be a stream."""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        if self._document is not None:
            self._document += chunk
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        if max(len(self._line), len(self._data), len(self._document or b"")) > MAX_EVENT_BYTES:
            raise ProviderError(f"The server sent an event of over {MAX_EVENT_BYTES >> 20} MiB.")
        for line in lines:
            if event := self._take(line):
                yield event

    def close(self) -> Iterator[Json]:
        """The last event. If the stream was cut inside it, there is none."""
        if event := self._take(bytes(self._line)) or _parse(self._data):
            yield event
        elif document := (self._document or b"").strip():
            if event := _parse(document):
                yield event
            elif not document.startswith((b"{", b":", b"event:")):
                raise ProviderError(
                    f"The server's reply is no event stream; check the base URL: {_show(document)}"
                )

    def _take(self, line: bytes) -> Json | None:
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if line.startswith(b"data:"):
            self._document = None
            data = line[5:].lstrip()
            if data == b"[DONE]":
                self.said_done = True
            elif not self._data and (event := _parse(data)) is not None:
                return event
            elif data:
                self._data += data + b"\n"
        elif not line and self._data:
            whole, self._data = self._data, bytearray()
            event = _parse(whole)
            # To skip a broken event would leave a hole in the answer. Other text is a heartbeat.
            if event is None and whole.startswith(b"{"):
                raise ProviderError(f"The server sent a broken event: {_show(whole)}", "transient")
            return event
        return None


def _parse(data: bytes | bytearray) -> Json | None:
    try:
        event = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def _show(data: bytes | bytearray) -> str:
    return data[:20_000].decode(errors="replace")

"""Holds what matters of a command's output, in bounded memory however much it prints."""

import re

from pinfold.core.messages import Json
from pinfold.isolation.denials import LAST_WORDS
from pinfold.tools.spill import SpillFile
from pinfold.tools.text import MIB, decode, human_size
from pinfold.tools.truncation import (
    MAX_BYTES,
    Excerpt,
    character_start,
    count_lines,
    tail_of,
    with_hints,
)

MAX_SCRIPT_BYTES = 16 * MIB
# Colour codes can be most of an output, so more is kept than is shown.
_TAIL_BYTES = 8 * MAX_BYTES
_SPILL_BATCH_BYTES = MIB
_LONGEST_SEQUENCE = 4096

_TERMINAL_SEQUENCE = (
    rb"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_UNFINISHED = rb"(?:\r|\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*))\Z"
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32), 127])


def plain(output: bytes) -> bytes:
    """Output without what is meant for a terminal."""
    if b"\r" in output:
        output = output.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x1b" in output:
        output = re.sub(_TERMINAL_SEQUENCE, b"", output)
    return output.translate(None, _CONTROLS)


class PlainStream:
    """`plain` for output that comes in chunks, which may end inside an escape sequence or CRLF."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        data = self._held + chunk
        unfinished = None if final else re.search(_UNFINISHED, data[-_LONGEST_SEQUENCE:])
        end = len(data) - len(unfinished[0]) if unfinished else len(data)
        self._held = data[end:]
        return plain(data[:end])


class Capture:
    """A script gets the start of the output, as it is. The model gets the end, as plain text."""

    def __init__(self, spill: SpillFile, script_bytes: int | None) -> None:
        """`script_bytes` is how much a script gets, or None if the model called."""
        self.spill = spill
        self._script_bytes = script_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._unsaved = bytearray()
        self._plain = PlainStream()
        self._size = 0
        self._newlines = 0

    async def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._newlines += chunk.count(b"\n")
        self._tail += chunk[-_TAIL_BYTES:]
        del self._tail[:-_TAIL_BYTES]
        if self._script_bytes is not None and self._size - len(chunk) <= self._script_bytes:
            self._head += chunk
            if self._size > self._script_bytes:
                await self.spill.append(bytes(self._head))
        elif self.spill.takes_more:
            self._unsaved += chunk
            if len(self._unsaved) >= _SPILL_BATCH_BYTES:
                await self._save()

    async def finish(self) -> None:
        """Complete the spill file, if the caller will not get everything."""
        if self.is_truncated:
            await self._save(final=True)
            await self.spill.finish()

    @property
    def is_truncated(self) -> bool:
        if self._script_bytes is not None:
            return self._size > self._script_bytes
        return self._excerpt().cut_by is not None

    def for_script(self) -> str:
        if self._script_bytes is not None and self.is_truncated:
            return decode(self._head[: character_start(self._head, self._script_bytes)])
        return decode(self._head)

    def ending(self) -> str:
        """The end of the output so far, as plain text."""
        return self._excerpt().text

    def last_words(self) -> str:
        """Enough of the end to hold an error message, and cheaper than `ending`."""
        return self._tail[-LAST_WORDS:].decode(errors="replace")

    def for_model(self) -> tuple[str, Json | None]:
        """The end of the finished output with a hint at the rest, and the result's details."""
        excerpt = self._excerpt()
        if not excerpt.cut_by:
            return excerpt.text, None
        tail = bytes(self._tail)
        lines = self._newlines - tail.count(b"\n") + count_lines(plain(tail))
        if excerpt.is_partial_line:
            shown = f"the last {human_size(len(excerpt.data))} of line {lines}"
        else:
            shown = f"the last {excerpt.lines} of {lines} lines"
        details: Json = {"truncation": excerpt.details(lines, self._size, is_tail=True)}
        if self.spill.path:
            details["fullOutputPath"] = self.spill.path
        return with_hints(excerpt.text, [f"Showing {shown}.", self.spill.hint]), details

    def _excerpt(self) -> Excerpt:
        excerpt = tail_of(plain(bytes(self._tail)).decode(errors="replace").encode())
        if excerpt.cut_by is None and self._size > len(self._tail):
            return excerpt._replace(cut_by="bytes")
        return excerpt

    async def _save(self, *, final: bool = False) -> None:
        data = bytes(self._unsaved)
        self._unsaved.clear()
        if self._script_bytes is None:
            # The model's copy is plain too, or else one NUL would make `read` refuse it.
            data = self._plain.feed(data, final=final)
        await self.spill.append(data)

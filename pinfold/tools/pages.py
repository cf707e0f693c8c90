"""Walks through a file's lines, holding one chunk of it at a time."""

from pinfold.isolation import Sandbox
from pinfold.tools.text import FIRST_READ_BYTES, MIB
from pinfold.tools.truncation import after_lines

_CHUNK_BYTES = MIB


class LineCursor:
    """A place in a file, which only moves forward. `head` is its first `FIRST_READ_BYTES`."""

    def __init__(self, sandbox: Sandbox, path: str, head: bytes) -> None:
        self._sandbox, self._path = sandbox, path
        self._ahead = head
        self._has_last_chunk = len(head) < FIRST_READ_BYTES
        self._newlines = 0
        self._in_line = False
        self.position = 0

    @property
    def lines_passed(self) -> int:
        """Counts a line that was only begun, such as a last one with no newline."""
        return self._newlines + self._in_line

    async def at_end(self) -> bool:
        if not self._ahead and not self._has_last_chunk:
            self._ahead = await self._sandbox.read_file(
                self._path, offset=self.position, size=_CHUNK_BYTES
            )
            self._has_last_chunk = len(self._ahead) < _CHUNK_BYTES
        return not self._ahead

    async def skip_lines(self, lines: int) -> None:
        goal = self._newlines + lines
        while self._newlines < goal and not await self.at_end():
            self._advance(_CHUNK_BYTES, goal - self._newlines)

    async def skip_bytes(self, size: int) -> None:
        goal = self.position + size
        while self.position < goal and not await self.at_end():
            self._advance(goal - self.position, None)

    async def take(self, size: int, lines: int | None) -> bytes:
        """The next `size` bytes, or the next `lines` lines if those end sooner."""
        parts = []
        while size > 0 and lines != 0 and not await self.at_end():
            before = self._newlines
            parts.append(self._advance(size, lines))
            size -= len(parts[-1])
            lines = None if lines is None else lines - (self._newlines - before)
        return b"".join(parts)

    def _advance(self, size: int, lines: int | None) -> bytes:
        passed = self._ahead[:size]
        newlines = passed.count(b"\n")
        if lines is not None and newlines >= lines:
            passed, newlines = passed[: after_lines(passed, lines)], lines
        self._ahead = self._ahead[len(passed) :]
        self.position += len(passed)
        self._newlines += newlines
        self._in_line = not passed.endswith(b"\n")
        return passed

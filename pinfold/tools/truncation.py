"""How much of a result the model gets, and how it is told of the rest."""

from typing import NamedTuple

from pinfold.core.messages import Json

MAX_LINES = 2000
MAX_BYTES = 50 * 1024


class Excerpt(NamedTuple):
    """One end of a text: whole lines, or a part of the line at that end if it alone is too long."""

    data: bytes
    """UTF-8, since what counts against the limit is the text as the model gets it."""
    cut_by: str | None = None
    """`lines`, `bytes`, or None if nothing was cut."""
    is_partial_line: bool = False

    @property
    def text(self) -> str:
        return self.data.decode()

    @property
    def lines(self) -> int:
        return count_lines(self.data)

    def details(self, total_lines: int | None, total_bytes: int, *, is_tail: bool = False) -> Json:
        """The `truncation` of a result's details. `total_lines` is None if nobody counted."""
        return {
            "content": self.text,
            "truncated": True,
            "truncatedBy": self.cut_by,
            "totalLines": total_lines,
            "totalBytes": total_bytes,
            "outputLines": self.lines,
            "outputBytes": len(self.data),
            "lastLinePartial": self.is_partial_line,
            "firstLineExceedsLimit": self.is_partial_line and not is_tail,
            "maxLines": MAX_LINES,
            "maxBytes": MAX_BYTES,
        }


def head_of(data: bytes, max_lines: int = MAX_LINES) -> Excerpt:
    room = data[:MAX_BYTES]
    if room.count(b"\n") >= max_lines:
        end = after_lines(room, max_lines)
        return Excerpt(room[:end], "lines" if end < len(data) else None)
    if len(data) <= MAX_BYTES:
        return Excerpt(data)
    if end := room.rfind(b"\n") + 1:
        return Excerpt(room[:end], "bytes")
    return Excerpt(room[: character_start(data, MAX_BYTES)], "bytes", is_partial_line=True)


def tail_of(data: bytes) -> Excerpt:
    room = data[-MAX_BYTES:]
    if (surplus := count_lines(room) - MAX_LINES) > 0:
        return Excerpt(room[after_lines(room, surplus) :], "lines")
    if len(data) <= MAX_BYTES:
        return Excerpt(data)
    if start := data.find(b"\n", -MAX_BYTES - 1, -1) + 1:
        return Excerpt(data[start:], "bytes")
    return Excerpt(room[character_start(room, 3) :], "bytes", is_partial_line=True)


def count_lines(data: bytes | bytearray) -> int:
    """A final newline ends the last line; it does not start another."""
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def after_lines(data: bytes, lines: int) -> int:
    """The position after that many newlines, which `data` must have."""
    return len(data) - len(data.split(b"\n", lines)[-1])


def character_start(data: bytes | bytearray, position: int) -> int:
    """The start of the UTF-8 character that holds this position."""
    candidates = range(position, max(position - 4, -1), -1)
    return next((at for at in candidates if data[at] & 0xC0 != 0x80), position)


def with_hints(text: str, hints: list[str]) -> str:
    if not hints:
        return text
    return text.removesuffix("\n") + f"\n\n[{' '.join(hints)}]"

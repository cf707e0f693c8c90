"""Draws lines. Settled ones are written once and scroll away; live ones, only when they change."""

import re
from collections import deque
from collections.abc import Callable, Sequence

from pinfold.cli.tui.parts.text import cells

Cursor = tuple[int, int]
"""A row and a column."""

# One synchronized update, with the cursor hidden and no wrapping: a line that the terminal takes
# to be wider than we do loses its end, and moves nothing else.
_BEGIN, _END = "\x1b[?2026h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?2026l"
# From the second column, since some terminals save a screen that is erased from its corner.
_ERASE_BELOW = "\r\x1b[K\x1b[C\x1b[J\r"
_NOT_A_COLOUR = re.compile(r"\x1b(?!\[[0-9;]*m)|[\x00-\x1a\x1c-\x1f\x7f-\x9f]")
_REMEMBERED_ROWS = 500


class Graphic(str):
    """A line that draws an image. No other line can send the terminal more than colours."""


class Screen:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._live: list[str] = []
        self._cursor: Cursor = (0, 0)
        self._above: deque[str] = deque(maxlen=_REMEMBERED_ROWS)
        self._erasure = ""

    def draw(self, settled: Sequence[str], live: Sequence[str], cursor: Cursor | None) -> None:
        """Add to the scrollback, and replace the lines under it, which must fit the screen."""
        live = ["" if isinstance(line, Graphic) else line for line in live] or [""]
        target = cursor or (len(live) - 1, 0)
        if not (settled or self._erasure) and live == self._live and target == self._cursor:
            return
        output, row = [_BEGIN, self._erasure], self._cursor[0]
        for number, line in enumerate([*settled, *live]):
            if number >= len(self._live) or line != self._live[number]:
                output += [_move(row, number), "\x1b[K", _harmless(line)]
                row = number
        if (end := len(settled) + len(live)) < len(self._live):
            output += [_move(row, end), _ERASE_BELOW]
            row = end
        output += [_move(row, len(settled) + target[0]), f"\x1b[{target[1] + 1}G"]
        self._write("".join([*output, "\x1b[?25h" * bool(cursor), _END]))
        self._above.extend("" if isinstance(line, Graphic) else line for line in settled)
        self._live, self._cursor, self._erasure = live, target, ""

    def start_over(self, width: int) -> None:
        """Have the next `draw` first erase what is ours and in sight. Scrollback is left alone."""
        row, column = self._cursor
        # A terminal that was made narrower has folded the lines.
        lines = [*self._above, *self._live[:row]]
        rows = sum(max(-(-cells(line) // width), 1) for line in lines) + column // width
        erasure = self._erasure or _move(rows, 0) + _ERASE_BELOW
        self.forget()
        self._erasure = erasure

    def forget(self) -> None:
        """Go on from wherever the cursor is, after something else has used the terminal."""
        self._live, self._cursor, self._erasure = [], (0, 0), ""
        self._above.clear()


def _move(row: int, to: int) -> str:
    # Only a line feed scrolls at the bottom.
    return f"\r\x1b[{row - to}A" if to < row else "\r" + "\n" * (to - row)


def _harmless(line: str) -> str:
    return line if isinstance(line, Graphic) else _NOT_A_COLOUR.sub("\ufffd", line)

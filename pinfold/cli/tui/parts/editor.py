"""The text being typed: prompt_toolkit's buffer, with history, cuts, large pastes and rows."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.clipboard import InMemoryClipboard
from prompt_toolkit.document import Document

from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.keys import Key
from pinfold.cli.tui.parts.screen import Cursor
from pinfold.cli.tui.parts.text import Span, cells, characters, paint, row_starts

PASTE_LINES, PASTE_CHARS = 10, 1000
"""A larger paste is shown as a marker."""
MAX_SHOWN_CHARS = 20_000
"""So is more text than this from the history or another editor, lest each key lay it all out."""
_MARKER = r"\[paste #\d+: [\d,]+ \w+\]"
_UNSEEN = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_NEARBY = 64
"""No character, however composed, and no marker is longer."""


class Editor:
    def __init__(self, keymap: Keymap, *, masked: bool = False) -> None:
        self._keymap, self._masked = keymap, masked
        self._buffer = buffer = Buffer(multiline=True)
        self._cuts = InMemoryClipboard()
        self._pastes: dict[str, str] = {}
        self._history: list[str] = []
        self._recalled, self._draft = 0, ""
        """How many prompts back the text is from, and what was being typed before that."""
        self._width = 80
        self._last_action: str | None = None
        self._actions: dict[str, Callable[[], object]] = {
            "tui.input.newLine": lambda: self.insert("\n"),
            "tui.editor.historyPrevious": lambda: self._recall(1),
            "tui.editor.historyNext": lambda: self._recall(-1),
            "tui.editor.cursorUp": lambda: self._move_rows(-1),
            "tui.editor.cursorDown": lambda: self._move_rows(1),
            "tui.editor.cursorLeft": lambda: self._move(self._step_back()),
            "tui.editor.cursorRight": lambda: self._move(self._step_on()),
            "tui.editor.cursorWordLeft": lambda: self._move(self._word_back()),
            "tui.editor.cursorWordRight": lambda: self._move(self._word_on()),
            "tui.editor.cursorLineStart": lambda: self._move(self._line_start()),
            "tui.editor.cursorLineEnd": lambda: self._move(self._line_end()),
            "tui.editor.deleteCharBackward": lambda: self._delete(self._step_back()),
            "tui.editor.deleteCharForward": lambda: self._delete(self._step_on()),
            "tui.editor.deleteWordBackward": lambda: self._cut(self._word_back()),
            "tui.editor.deleteWordForward": lambda: self._cut(self._word_on()),
            "tui.editor.deleteToLineStart": lambda: self._cut(self._line_start() or -1),
            "tui.editor.deleteToLineEnd": lambda: self._cut(self._line_end() or 1),
            "tui.editor.yank": lambda: self.insert(self._cuts.get_data().text),
            "tui.editor.yankPop": self._yank_earlier,
            "tui.editor.undo": buffer.undo,
        }

    @property
    def text(self) -> str:
        """With each large paste in its marker's place."""
        return re.sub(_MARKER, lambda found: self._pastes.get(found[0], found[0]), self.typed)

    @text.setter
    def text(self, text: str) -> None:
        self._buffer.save_to_undo_stack()
        is_huge = len(text) > MAX_SHOWN_CHARS
        self._buffer.document = Document(self._marker_for(text) if is_huge else text)

    @property
    def typed(self) -> str:
        return self._buffer.text

    @property
    def before_cursor(self) -> str:
        return self._buffer.document.text_before_cursor

    @property
    def is_recalling(self) -> bool:
        return self._recalled > 0 and self.text == self._history[-self._recalled]

    def take(self) -> str:
        """Empty the editor, and give its text."""
        text, self._recalled = self.text, 0
        self._buffer.reset()
        self._pastes.clear()
        return text

    def remember(self, text: str) -> None:
        if text.strip() and self._history[-1:] != [text]:
            self._history.append(text)

    def insert(self, text: str, replacing: int = 0) -> None:
        self._buffer.delete_before_cursor(replacing)
        self._buffer.insert_text(text, fire_event=False)

    def press(self, key: Key) -> None:
        action = self._keymap.action(key, self._actions)
        continues_word = self._last_action is None and key.text.isalnum()
        if action != "tui.editor.undo" and not (continues_word and self.typed):
            self._buffer.save_to_undo_stack()
        if action:
            self._actions[action]()
        else:
            self.insert(self._marker_for(key.text))
        self._last_action = action

    def render(self, lead: Span, style: str, width: int, height: int) -> tuple[list[str], Cursor]:
        """The rows around the cursor, and its place among them."""
        # One column is kept for a space or the cursor at a row's end.
        self._width = max(width - cells(lead[1]) - 1, 2)
        shown, rows, row = self._layout()
        first = max(min(row - height // 2, len(rows) - height), 0)
        margins = [lead if not first else (lead[0], "↑ "), *[("", "  ")] * (height - 1)]
        if first + height < len(rows):
            margins[-1] = (lead[0], "↓ ")
        lines = [
            paint([margin, (style, shown[start:end])])
            for margin, (start, end) in zip(margins, rows[first:], strict=False)
        ]
        column = cells(lead[1]) + cells(shown[rows[row][0] : self._buffer.cursor_position])
        return lines, (row - first, min(column, width - 1))

    def _layout(self) -> tuple[str, list[tuple[int, int]], int]:
        """The text as shown, character for character; each row's range; and the cursor's row."""
        shown = re.sub(_UNSEEN, "\ufffd", self.typed.replace("\t", " "))
        shown = "•" * len(shown) if self._masked else shown
        rows: list[tuple[int, int]] = []
        offset = 0
        for line in shown.split("\n"):
            rows += [(offset + start, offset + end) for start, end in _rows(line, self._width)]
            offset += len(line) + 1
        cursor = self._buffer.cursor_position
        return shown, rows, sum(start <= cursor for start, _ in rows) - 1

    def _marker_for(self, text: str) -> str:
        lines = text.count("\n") + 1
        if self._masked or (lines <= PASTE_LINES and len(text) <= PASTE_CHARS):
            return text
        size = f"{lines:,} lines" if lines > PASTE_LINES else f"{len(text):,} characters"
        marker = f"[paste #{len(self._pastes) + 1}: {size}]"
        self._pastes[marker] = text
        return marker

    def _move_rows(self, step: int) -> None:
        shown, rows, row = self._layout()
        if self.is_recalling or not 0 <= row + step < len(rows):
            self._recall(-step)
            return
        column = cells(shown[rows[row][0] : self._buffer.cursor_position])
        start, end = rows[row + step]
        is_wrapped = shown[end : end + 1] not in ("", "\n")
        reached = row_starts(shown[start:end], column, words=False)[1:2] if column else [0]
        self._buffer.cursor_position = start + reached[0] if reached else end - is_wrapped

    def _recall(self, step: int) -> None:
        if 0 <= self._recalled + step <= len(self._history):
            self._draft = self._draft if self._recalled else self.typed
            self._recalled += step
            self.text = self._history[-self._recalled] if self._recalled else self._draft

    def _yank_earlier(self) -> None:
        yanked = self._cuts.get_data().text
        if "yank" in (self._last_action or "") and self.before_cursor.endswith(yanked):
            self._cuts.rotate()
            self.insert(self._cuts.get_data().text, replacing=len(yanked))

    def _move(self, distance: int) -> None:
        self._buffer.cursor_position += distance

    def _delete(self, distance: int) -> str:
        buffer = self._buffer
        if distance < 0:
            return buffer.delete_before_cursor(min(-distance, buffer.cursor_position))
        return buffer.delete(distance)

    def _cut(self, distance: int) -> None:
        if text := self._delete(distance):
            self._cuts.set_text(text)

    def _step_back(self) -> int:
        before = self.before_cursor[-_NEARBY:]
        marker = re.search(rf"{_MARKER}\Z", before)
        return -len(marker[0] if marker else ["", *characters(before)][-1])

    def _step_on(self) -> int:
        after = self._buffer.document.text_after_cursor[:_NEARBY]
        marker = re.match(_MARKER, after)
        return len(marker[0] if marker else next(characters(after), ""))

    def _word_back(self) -> int:
        return min(self._buffer.document.find_previous_word_beginning() or 0, self._step_back())

    def _word_on(self) -> int:
        return max(self._buffer.document.find_next_word_ending(True) or 0, self._step_on())

    def _line_start(self) -> int:
        return self._buffer.document.get_start_of_line_position()

    def _line_end(self) -> int:
        return self._buffer.document.get_end_of_line_position()


@lru_cache(maxsize=2000)
def _rows(line: str, width: int) -> list[tuple[int, int]]:
    return list(pairwise([*row_starts(line, width), len(line)]))

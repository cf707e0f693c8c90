"""The two ways to show a transcript: in the terminal's own scrollback, or in a window of ours."""

from typing import Literal

from pinfold.cli.tui.parts.text import cut, paint
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.parts.transcript import Transcript

Redraw = Literal["screen", "turn", "history"]
"""How much of what was already shown to show again."""
HISTORY_LINES = 400
WHEEL_STEPS = {"wheelup": 3, "wheeldown": -3}
FAR = 10**9


class Scrollback:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    def lines(self, look: Look, height: int, redraw: Redraw | None) -> tuple[list[str], list[str]]:
        """The lines to add to the scrollback, and at most `height` live ones."""
        transcript, settled = self._transcript, []
        if redraw == "history":
            settled = transcript.again(look, HISTORY_LINES)
        elif redraw:
            settled = transcript.again(look, max(height, 1), whole_turn=redraw == "turn")
        fresh, live = transcript.take(look), transcript.live(look, height)
        if redraw == "screen":
            del settled[: max(len(settled) + len(live) - height, 0)]
        return settled + fresh, live


class Window:
    """Follows the end of the transcript, unless it was scrolled up."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._offset = self._live_size = 0
        self._height = 1

    def steps(self) -> dict[str, int]:
        """How many lines up each of the keymap's actions scrolls."""
        page = max(self._height - 2, 1)
        steps = {"pageUp": page, "pageDown": -page, "lineUp": 1, "lineDown": -1}
        steps |= {"top": FAR, "bottom": -FAR}
        return {f"tui.altScreen.{name}": step for name, step in steps.items()}

    def scroll(self, up: int) -> None:
        self._offset = max(self._offset + up, 0)

    def lines(self, look: Look, height: int, redraw: Redraw | None) -> tuple[list[str], list[str]]:
        transcript, self._height = self._transcript, height
        if redraw:
            transcript.again(look, 1)
            self._offset = 0
        added = len(transcript.take(look))
        live = transcript.live(look, 10 * height)
        if self._offset:
            self.scroll(added + len(live) - self._live_size)
        self._live_size = len(live)
        lines = transcript.again(look, height + self._offset) + live
        self._offset = min(self._offset, max(len(lines) - height, 0))
        end = len(lines) - self._offset
        shown = lines[max(end - height, 0) : end]
        if self._offset and shown:
            shown[-1] = paint(cut([(look.theme["accent"], f"↓ {self._offset:,} more")], look.width))
        return [], shown + [""] * (height - len(shown))

"""What extensions may show and ask."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.parts.text import INDENT, clean, cut, one_line, paint
from pinfold.cli.tui.parts.theme import Look
from pinfold.harness.ui import UI, Level, Placement

T = TypeVar("T")
TITLE = "Question"
"""An extension's own title may quote a model, and so goes inside the frame."""


class TerminalUI(UI):
    """Dialogs are guarded, since an extension often asks whether a call may go ahead."""

    present = True

    def __init__(self, display: Display) -> None:
        self._display = display
        self.statuses: dict[str, str] = {}
        self._widgets: dict[str, tuple[Placement, Sequence[str]]] = {}
        display.above.append(partial(self._draw_widgets, "aboveEditor"))
        display.below.append(partial(self._draw_widgets, "belowEditor"))

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        choices = [Choice(option, str(option)) for option in options]
        asking = self._display.choose(TITLE, choices, message=title, guarded=True)
        chosen: str | None = await _within(timeout, asking)
        return chosen

    async def confirm(self, title: str, message: str = "", *, timeout: float | None = None) -> bool:
        question = f"{title}\n{message}".strip()
        return await self.select(question, ["No", "Yes"], timeout=timeout) == "Yes"

    async def input(
        self, title: str, placeholder: str = "", *, timeout: float | None = None
    ) -> str | None:
        question = f"{title} ({placeholder})" if placeholder else title
        return await _within(timeout, self._display.read(TITLE, question, guarded=True))

    async def editor(self, title: str, prefill: str = "") -> str | None:
        return await self._display.read(TITLE, title, prefill, guarded=True)

    def notify(self, message: str, level: Level = "info") -> None:
        self._display.note(message, level)

    def set_status(self, key: str, text: str | None) -> None:
        self.statuses.pop(key, None) if text is None else self.statuses.update({key: text})
        self._display.changed()

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: Placement = "aboveEditor"
    ) -> None:
        if lines is None:
            self._widgets.pop(key, None)
        else:
            self._widgets[key] = (placement, clean("\n".join(lines)).splitlines())
        self._display.changed()

    def set_title(self, title: str) -> None:
        if self._display.terminal.is_open:
            self._display.terminal.write(f"\x1b]2;{one_line(title)}\x07")

    def set_editor_text(self, text: str) -> None:
        self._display.editor.text = text
        self._display.changed()

    def _draw_widgets(self, placement: Placement, look: Look) -> list[str]:
        return [
            paint(cut([INDENT, ("", line)], look.width))
            for place, lines in self._widgets.values()
            if place == placement
            for line in lines
        ]


async def _within(seconds: float | None, asking: Awaitable[T]) -> T | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await asking
    return None

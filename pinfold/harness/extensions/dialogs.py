"""The UI as extensions hold it: always the front end's present one, with dialogs announced."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, TypeVar

from pinfold.harness.extensions.events import UiPromptEnd, UiPromptStart
from pinfold.harness.ui import UI, Level, Placement

if TYPE_CHECKING:
    from pinfold.harness.extensions.host import Extensions

T = TypeVar("T")


class ExtensionUI(UI):
    def __init__(self, host: Extensions) -> None:
        self._host = host

    @property
    def present(self) -> bool:  # type: ignore[override]
        return self._host.ui.present

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        return await self._announced(title, self._host.ui.select(title, options, timeout=timeout))

    async def confirm(self, title: str, message: str = "", *, timeout: float | None = None) -> bool:
        return await self._announced(title, self._host.ui.confirm(title, message, timeout=timeout))

    async def input(
        self, title: str, placeholder: str = "", *, timeout: float | None = None
    ) -> str | None:
        dialog = self._host.ui.input(title, placeholder, timeout=timeout)
        return await self._announced(title, dialog)

    async def editor(self, title: str, prefill: str = "") -> str | None:
        return await self._announced(title, self._host.ui.editor(title, prefill))

    # A front end draws later, where a value that is not text could be blamed on nobody.

    def notify(self, message: str, level: Level = "info") -> None:
        self._host.ui.notify(str(message), level)

    def set_status(self, key: str, text: str | None) -> None:
        self._host.ui.set_status(key, None if text is None else str(text))

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: Placement = "aboveEditor"
    ) -> None:
        if lines is not None:
            lines = lines.splitlines() if isinstance(lines, str) else [*map(str, lines)]
        self._host.ui.set_widget(key, lines, placement)

    def set_title(self, title: str) -> None:
        self._host.ui.set_title(str(title))

    def set_editor_text(self, text: str) -> None:
        self._host.ui.set_editor_text(str(text))

    async def _announced(self, title: str, dialog: Awaitable[T]) -> T:
        if not self.present:
            return await dialog
        self._host.hooks.watch(UiPromptStart(title))
        try:
            return await dialog
        finally:
            self._host.hooks.watch(UiPromptEnd(title))

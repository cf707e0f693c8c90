"""The UI as extensions hold it: always the front end's present one, with dialogs announced."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar

from pinfold.harness.extensions.events import UiPromptEnd, UiPromptStart
from pinfold.harness.ui import UI, Level, Placement

if TYPE_CHECKING:
    from pinfold.harness.extensions.host import Extensions

P = ParamSpec("P")
T = TypeVar("T")


class _Unanswered(Coroutine[Any, Any, T]):
    """A coroutine that cannot pass for its answer. A plain one is true, so a guard that forgot
    the `await` in `if ui.confirm(...)` would allow everything."""

    def __init__(self, dialog: Coroutine[Any, Any, T]) -> None:
        self._dialog = dialog

    def __await__(self) -> Generator[Any, None, T]:
        return self._dialog.__await__()

    def send(self, value: Any) -> Any:
        return self._dialog.send(value)

    def throw(self, *error: Any) -> Any:
        return self._dialog.throw(*error)

    def close(self) -> None:
        self._dialog.close()

    def _refuse(self, other: object = None) -> NoReturn:
        self.close()
        raise TypeError("A dialog needs `await`, in an `async def`, to give its answer.")

    __bool__ = __eq__ = _refuse
    __hash__ = object.__hash__


def _needs_await(
    dialog: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, Coroutine[Any, Any, T]]:
    return wraps(dialog)(lambda *given, **named: _Unanswered(dialog(*given, **named)))


class ExtensionUI(UI):
    def __init__(self, host: Extensions) -> None:
        self._host = host

    @property
    def present(self) -> bool:  # type: ignore[override]
        return self._host.ui.present

    @_needs_await
    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        return await self._announced(title, self._host.ui.select(title, options, timeout=timeout))

    @_needs_await
    async def confirm(self, title: str, message: str = "", *, timeout: float | None = None) -> bool:
        return await self._announced(title, self._host.ui.confirm(title, message, timeout=timeout))

    @_needs_await
    async def input(
        self, title: str, placeholder: str = "", *, timeout: float | None = None
    ) -> str | None:
        dialog = self._host.ui.input(title, placeholder, timeout=timeout)
        return await self._announced(title, dialog)

    @_needs_await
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

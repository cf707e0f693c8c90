"""Extensions' dialogs and displays, as `extension_ui_request` records for the client to show."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from pinfold.core.messages import Json
from pinfold.harness.ui import UI, Level, Placement


class ClientUI(UI):
    present = True

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._open: dict[str, asyncio.Future[Json]] = {}

    def receive(self, response: Json) -> None:
        """Take an `extension_ui_response`. One that comes too late, or twice, is dropped."""
        dialog = self._open.get(str(response.get("id")))
        if dialog and not dialog.done():
            dialog.set_result({} if response.get("cancelled") else response)

    def close(self) -> None:
        """The client can no longer answer: decline what is open, and all that follows."""
        self.present = False
        for id in self._open:
            self.receive({"id": id, "cancelled": True})

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        choice = _text(await self._ask("select", timeout, title=title, options=list(options)))
        return choice if choice in options else None

    async def confirm(self, title: str, message: str = "", *, timeout: float | None = None) -> bool:
        response = await self._ask("confirm", timeout, title=title, message=message)
        return response.get("confirmed") is True

    async def input(
        self, title: str, placeholder: str = "", *, timeout: float | None = None
    ) -> str | None:
        return _text(await self._ask("input", timeout, title=title, placeholder=placeholder))

    async def editor(self, title: str, prefill: str = "") -> str | None:
        return _text(await self._ask("editor", None, title=title, prefill=prefill))

    def notify(self, message: str, level: Level = "info") -> None:
        self._request("notify", message=message, notifyType=level)

    def set_status(self, key: str, text: str | None) -> None:
        self._request("setStatus", statusKey=key, statusText=text)

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: Placement = "aboveEditor"
    ) -> None:
        shown = None if lines is None else list(lines)
        self._request("setWidget", widgetKey=key, widgetLines=shown, widgetPlacement=placement)

    def set_title(self, title: str) -> None:
        self._request("setTitle", title=title)

    def set_editor_text(self, text: str) -> None:
        self._request("set_editor_text", text=text)

    async def _ask(self, method: str, seconds: float | None, **fields: object) -> Json:
        if not self.present:
            return {}
        timeout = None if seconds is None else round(seconds * 1000)
        id = self._request(method, timeout=timeout, **fields)
        self._open[id] = asyncio.get_running_loop().create_future()
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._open[id], seconds)
            return {}
        finally:
            del self._open[id]

    def _request(self, method: str, **fields: object) -> str:
        id = os.urandom(16).hex()
        given = {name: value for name, value in fields.items() if value is not None}
        self._send({"type": "extension_ui_request", "id": id, "method": method, **given})
        return id


def _text(response: Json) -> str | None:
    value = response.get("value")
    return value if isinstance(value, str) else None

"""How an extension reaches the person, whichever front end they use."""

from collections.abc import Sequence
from typing import Literal

from pinfold.isolation.plan import Notice, Notify

Level = Literal["info", "warning", "error"]
Placement = Literal["aboveEditor", "belowEditor"]


class UI:
    """This class is for when nobody is there: it declines every dialog. A front end subclasses it.

    A dialog gives None, or False, if it is dismissed or `timeout` seconds pass, and closes if
    its caller is cancelled. Several may be asked for at once. All text is untrusted.
    """

    present = False
    """Whether somebody can answer."""

    def __init__(self, show: Notify = lambda notice: None) -> None:
        self._show = show

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        return None

    async def confirm(self, title: str, message: str = "", *, timeout: float | None = None) -> bool:
        return False

    async def input(
        self, title: str, placeholder: str = "", *, timeout: float | None = None
    ) -> str | None:
        return None

    async def editor(self, title: str, prefill: str = "") -> str | None:
        """As `input`, for many lines."""
        return None

    def notify(self, message: str, level: Level = "info") -> None:
        self._show(Notice("progress" if level == "info" else "warning", message))

    def set_status(self, key: str, text: str | None) -> None:
        """Show a few words in the footer, or with None remove those under `key`."""

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: Placement = "aboveEditor"
    ) -> None:
        """Show lines beside the editor, or with None remove those under `key`."""

    def set_title(self, title: str) -> None:
        """Name the window."""

    def set_editor_text(self, text: str) -> None:
        """Replace what the person is typing."""

"""The line that says what is under way, and for how long it has been."""

import time

from pinfold.cli.tui.parts.text import cells_of, cut, one_line, paint
from pinfold.cli.tui.parts.theme import Look

SPIN_SECONDS = 0.12
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Spinner:
    """Of several pieces of work, it names the one that began last."""

    def __init__(self) -> None:
        self._work: dict[object, tuple[str, float]] = {}

    def __bool__(self) -> bool:
        return bool(self._work)

    def set(self, key: object, what: str | None) -> None:
        if what is None:
            self._work.pop(key, None)
        else:
            self._work[key] = (what, self._work.get(key, ("", time.monotonic()))[1])

    def render(self, look: Look, stop_key: str) -> list[str]:
        if not self._work:
            return []
        what, since = next(reversed(self._work.values()))
        theme, seconds = look.theme, time.monotonic() - since
        spans = [
            (theme["accent"], _FRAMES[int(seconds / SPIN_SECONDS) % len(_FRAMES)]),
            (theme["muted"], f" {one_line(what)}"),
            (theme["dim"], f" · {seconds:.0f}s"),
        ]
        if cells_of(hinted := [*spans, (theme["dim"], f" · {stop_key} to stop")]) <= look.width:
            spans = hinted
        return [paint(cut(spans, look.width))]

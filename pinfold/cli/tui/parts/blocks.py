"""The simple blocks of a transcript."""

from collections.abc import Callable, Sequence

from pinfold.cli.tui.parts.text import (
    BOLD,
    INDENT,
    Span,
    cells,
    cells_of,
    clean,
    count,
    cut,
    mix,
    paint,
    prose,
    split_rows,
    wrap,
)
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.parts.transcript import Block

PROMPT_LINES, PROMPT_LINE_CHARS = 20, 3000
"""How much of a prompt shows while it is folded."""
_MARKS = {"info": ("·", "muted"), "success": ("✓", "success"), "warning": ("!", "warning")}


class Drawn(Block):
    """Whatever a function draws."""

    def __init__(self, draw: Callable[[Look], list[str]]) -> None:
        self._draw = draw

    def draw(self, look: Look) -> list[str]:
        return self._draw(look)


class Note(Block):
    """A word from Pinfold. The level is `info`, `success`, `warning` or `error`."""

    def __init__(self, text: str, level: str = "info") -> None:
        self.text, self._level = text, level

    def draw(self, look: Look) -> list[str]:
        mark, role = _MARKS.get(self._level, ("✗", "error"))
        style = look.theme[role]
        text_style = "" if self._level == "success" else style
        return prose(self.text.strip(), text_style, look.width, (style, f"{mark} "))


class Prompt(Block):
    """What the user said."""

    starts_turn = True

    def __init__(self, text: str) -> None:
        self._text = text

    def draw(self, look: Look) -> list[str]:
        theme, lines = look.theme, self._text.replace("\r\n", "\n").strip("\n").split("\n")
        panel = theme["userMessageBg"]
        style = mix(theme["userMessageText"], panel or BOLD)
        hidden = 0 if look.expanded else max(len(lines) - PROMPT_LINES, 0)
        most = None if look.expanded else PROMPT_LINE_CHARS
        shown = [
            clean(line[:most]) + "…" * (line != line[:most])
            for line in lines[: len(lines) - hidden]
        ]
        rows = [row for line in shown for row in split_rows([(style, line)], look.width - 2)]
        drawn = []
        for number, row in enumerate(rows):
            lead = (mix(theme["accent"], panel, BOLD), "  " if number else "› ")
            padding = (panel, " " * (look.width - 2 - cells_of(row)) * bool(panel))
            drawn.append(paint([lead, *row, padding]))
        return drawn + more(hidden, look, [INDENT])


class Facts(Block):
    """A title over pairs of a name and a value."""

    def __init__(self, title: str, rows: Sequence[tuple[str, str]]) -> None:
        self._title, self._rows = title, rows

    def draw(self, look: Look) -> list[str]:
        muted, width = look.theme["muted"], look.width
        lines = prose(self._title, BOLD, width, (look.theme["accent"], "· "))
        names = [clean(name).replace("\n", " ") for name, _ in self._rows]
        column = min(max(map(cells, names), default=0), width // 3) + 2
        for name, (_, value) in zip(names, self._rows, strict=True):
            if cells(name) + 2 > column:
                lines += wrap([(muted, name)], width)
                name = ""
            lines += prose(value, "", width, (muted, f"  {name}{' ' * (column - cells(name))}"))
        return lines


def more(hidden: int, look: Look, lead: Sequence[Span], noun: str = "more line") -> list[str]:
    """The line that stands for folded ones, if there are any."""
    words = f"… {count(hidden, noun)} ({look.expand_key})"
    return [paint(cut([*lead, (look.theme["dim"], words)], look.width))] if hidden > 0 else []

"""What stands under a tool's name: its output, a diff or code, folded to a few lines."""

from collections.abc import Callable, Sequence

from pinfold.cli.tui.parts.blocks import more
from pinfold.cli.tui.parts.text import BOLD, INDENT, Span, clean, cut, mix, wrap
from pinfold.cli.tui.parts.theme import Look

_ROWS_PER_FOLDED_LINE = 3


def gutter(look: Look) -> list[Span]:
    return [INDENT, (look.theme["dim"], "│ ")]


def output(text: str, look: Look, most: int, *, end: bool = False, role: str = "") -> list[str]:
    """Folded, it shows `most` lines: the first or, with `end`, the last."""
    style = look.theme[role or "toolOutput"]
    return _folded(text, look, most, lambda line: [(style, line)], end=end)


def code(text: str, language: str, look: Look, most: int) -> list[str]:
    from pinfold.cli.tui.parts.highlight import Highlighter

    return _folded(text, look, most, Highlighter(language, look.theme).line)


def diff(text: str, look: Look, most: int) -> list[str]:
    """For lines that start with `+`, `-` or a space, whether numbered or a unified patch."""
    theme = look.theme
    styles = {"+": theme["toolDiffAdded"], "-": theme["toolDiffRemoved"], "@": theme["mdLink"]}

    def spans(line: str) -> list[Span]:
        return [(styles.get(line[:1], theme["toolDiffContext"]), line)]

    return _folded(text, look, most, spans)


def heading(mark: Span, name: str, subject: Sequence[Span], look: Look) -> list[str]:
    """A tool's name and what it works on, which starts with a space."""
    title = (mix(look.theme["toolTitle"], BOLD), name)
    return wrap([title, *subject], look.width, [mark])


def _folded(
    text: str, look: Look, most: int, spans: Callable[[str], list[Span]], *, end: bool = False
) -> list[str]:
    lines, lead = text.strip("\n").split("\n") if text.strip() else [], gutter(look)
    hidden = 0 if look.expanded or len(lines) <= most + 1 else len(lines) - most
    drawn = []
    for line in lines[hidden:] if end else lines[: len(lines) - hidden]:
        room = (look.width - 4) * _ROWS_PER_FOLDED_LINE
        shown = spans(clean(line)) if look.expanded else cut(spans(clean(line[: 2 * room])), room)
        drawn += wrap(shown, look.width, lead, [INDENT, (look.theme["dim"], "┆ ")])
    if end:
        return more(hidden, look, lead, "earlier line") + drawn
    return drawn + more(hidden, look, lead)

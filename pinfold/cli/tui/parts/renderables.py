"""What rich lays out for us: Markdown's tables, and whatever an extension's renderer returns."""

import io
import re
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.style import Style
from rich.table import Table
from rich.text import Text

from pinfold.cli.tui.parts.inline import inline
from pinfold.cli.tui.parts.text import BOLD, INDENT, clean, cut, paint, prose
from pinfold.cli.tui.parts.theme import Look, wants_colour


def rendered(renderable: Any, look: Look) -> list[str]:
    """Indented lines. Of all that a renderable can ask of a terminal, only colours are kept."""
    if isinstance(renderable, str):
        renderable = Text(clean(renderable))
    console = Console(file=io.StringIO(), width=max(look.width - 2, 2), markup=False, emoji=False)
    try:
        drawn = console.render_lines(renderable, pad=False)
    except Exception as error:  # An extension's object runs its own code here.
        return prose(f"This cannot be drawn: {error}", look.theme["error"], look.width)
    lines = []
    for segments in drawn:
        spans = [(_sgr(piece.style), clean(piece.text)) for piece in segments if not piece.control]
        lines.append(paint(cut([INDENT, *spans], look.width)))
    return lines


def table(rows: Sequence[str], look: Look) -> list[str]:
    """`rows` are the heading, the line of dashes and the rest, as Markdown writes them."""
    heading, dashes, *body = (re.split(r"(?<!\\)\|", row.strip().strip("|")) for row in rows)

    def cell(text: str, style: str = "") -> Text:
        return Text.from_ansi(paint(inline(text.strip(), look.theme, style)))

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for number in range(max(map(len, [heading, *body]))):
        name, rule = ("".join(row[number : number + 1]).strip() for row in (heading, dashes))
        column = cell(name, BOLD)
        if rule.endswith(":"):
            grid.add_column(
                column, justify="center" if rule[0] == ":" else "right", overflow="fold"
            )
        else:
            grid.add_column(column, overflow="fold")
    for row in body:
        grid.add_row(*map(cell, row))
    if 6 * len(grid.columns) <= look.width:
        return rendered(grid, look)
    # Columns this narrow would lose their text.
    return rendered("\n".join(rows), look)


def _sgr(style: Style | None) -> str:
    if not style:
        return ""
    style = (style if wants_colour() else style.without_color).clear_meta_and_links()
    found = re.match(r"\x1b\[([0-9;]*)m", style.render("x"))
    return found[1] if found else ""

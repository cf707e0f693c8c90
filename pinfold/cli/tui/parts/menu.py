"""A list with one choice selected, for pickers and for completions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from pinfold.cli.tui.parts.text import BOLD, Span, cells, cut, mix, one_line, paint, spread
from pinfold.cli.tui.parts.theme import Look

MOVES = {
    "tui.select.up": -1,
    "tui.select.down": 1,
    "tui.select.pageUp": -10,
    "tui.select.pageDown": 10,
}


class Item(Protocol):
    """Only the items in sight are asked for their text, unless there is a search."""

    @property
    def label(self) -> str: ...
    @property
    def note(self) -> str: ...
    @property
    def lead(self) -> str:
        """Pinfold's own marks before the label, such as a tree's lines."""

    @property
    def is_minor(self) -> bool: ...
    @property
    def value(self) -> Any: ...


class Choice(NamedTuple):
    value: Any
    label: str
    note: str = ""
    lead: str = ""
    is_minor: bool = False


class Menu:
    def __init__(self, items: Sequence[Item], index: int = 0) -> None:
        self.items, self.index = items, index

    @property
    def selected(self) -> Item | None:
        return self.items[self.index] if self.items else None

    def move(self, step: int) -> None:
        """A single step goes round the ends."""
        if size := len(self.items):
            index = self.index + step
            self.index = index % size if abs(step) == 1 else min(max(index, 0), size - 1)

    def render(self, look: Look, height: int) -> list[str]:
        theme, width = look.theme, look.width
        if not self.items:
            return [paint([(theme["muted"], "  Nothing matches.")])]
        first = max(min(self.index - height // 2, len(self.items) - height), 0)
        shown = self.items[first : first + height]
        labels = [item.lead + one_line(item.label) for item in shown]
        notes = [one_line(item.note) for item in shown]
        note_width = min(max(map(cells, notes)), width // 3)
        column = min(max(map(cells, labels)), width - 4 - note_width) + 2 if note_width else width
        lines = []
        for number, (item, label, note) in enumerate(zip(shown, labels, notes, strict=True), first):
            is_selected = number == self.index
            style = mix(theme["accent"], BOLD) if is_selected else theme["muted"] * item.is_minor
            named = [(theme["dim"], item.lead), (style, label[len(item.lead) :])]
            row: list[Span] = [(style, "❯ " if is_selected else "  ")]
            if note:
                row += [*spread(named, [], column - 2), (theme["muted"], f"  {note}")]
            lines.append(paint(cut(row if note else row + named, width)))
        return lines


def matching(items: Sequence[Item], query: str) -> Sequence[Item]:
    """The items that hold every word of the query."""
    if not (words := query.lower().split()):
        return items
    texts = (f"{item.label} {item.note}".lower() for item in items)
    return [item for item, text in zip(items, texts, strict=True) if all(w in text for w in words)]

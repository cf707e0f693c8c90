"""Questions. Each is drawn in a frame from the first column, where no foreign text can be."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pinfold.cli.tui.parts.editor import Editor
from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.keys import Key
from pinfold.cli.tui.parts.menu import MOVES, Item, Menu, matching
from pinfold.cli.tui.parts.screen import Cursor
from pinfold.cli.tui.parts.text import BOLD, Span, cells_of, cut, mix, one_line, paint, prose
from pinfold.cli.tui.parts.theme import Look

CONFIRM, CANCEL = "tui.select.confirm", "tui.select.cancel"
MAX_ROWS = 12


class Dialog:
    """A `guarded` one grants something: it is deaf until it has been in sight with no key typed."""

    def __init__(self, keymap: Keymap, title: str, message: str, guarded: bool = False) -> None:
        self.keymap, self.title, self.message, self.guarded = keymap, title, message, guarded
        self.is_deaf = guarded
        self.answer: Callable[[Any], None] = lambda value: None
        """Closes the dialog. None is for one that was dismissed."""

    def press(self, key: Key) -> None:
        raise NotImplementedError

    def body(self, look: Look, height: int) -> tuple[list[str], Cursor | None]:
        raise NotImplementedError

    def hints(self) -> list[str]:
        return [f"{self.keymap.hint(CONFIRM)} accept", f"{self.keymap.hint(CANCEL)} cancel"]

    def render(self, look: Look, height: int) -> tuple[list[str], Cursor | None]:
        colour = look.theme["warning" if self.guarded else "borderAccent"]
        inner = look._replace(width=look.width - 2)
        message = [*prose(self.message, "", inner.width, ("", "")), ""] if self.message else []
        if len(message) > (room := max(height - 7, 2)):
            message[room - 1 :] = [f"… and {len(message) - room} more lines"]
        body, cursor = self.body(inner, max(min(height - 2 - len(message), MAX_ROWS), 1))

        def edge(corner: str, words: Span) -> str:
            spans = cut([(colour, f"{corner}─ "), words], look.width - 2)
            return paint([*spans, (colour, " ".ljust(look.width - cells_of(spans), "─"))])

        hints = "…" if self.is_deaf else " · ".join(self.hints())
        lines = [
            edge("╭", (mix(colour, BOLD), one_line(self.title))),
            *(paint([(colour, "│ ")]) + line for line in (*message, *body)),
            edge("╰", (look.theme["muted"], hints)),
        ]
        return lines, cursor and (cursor[0] + 1 + len(message), cursor[1] + 2)


class Picked(NamedTuple):
    value: Any
    action: str = CONFIRM
    """Which of the picker's keys chose it."""


class Picker(Dialog):
    """Answers with a `Picked`. `extra` gives more actions that close it, each with its hint."""

    def __init__(
        self,
        keymap: Keymap,
        title: str,
        items: Sequence[Item],
        *,
        message: str = "",
        index: int = 0,
        searchable: bool = False,
        guarded: bool = False,
        extra: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(keymap, title, message, guarded)
        self._items, self._menu, self._extra = items, Menu(items, index), extra or {}
        self._search = Editor(keymap) if searchable else None
        self._searched = ""

    def press(self, key: Key) -> None:
        action = self.keymap.action(key, [CONFIRM, CANCEL, *MOVES, *self._extra])
        if action == CANCEL:
            self.answer(None)
        elif action in MOVES:
            self._found().move(MOVES[action])
        elif action:
            item = self._found().selected
            if item or action != CONFIRM:
                self.answer(Picked(item and item.value, action))
        elif self._search:
            self._search.press(key)

    def hints(self) -> list[str]:
        place = [f"{self._menu.index + 1:,}/{len(self._menu.items):,}"]
        extra = [f"{self.keymap.hint(action)} {does}" for action, does in self._extra.items()]
        return [*place * (len(self._menu.items) >= MAX_ROWS), *super().hints(), *extra]

    def body(self, look: Look, height: int) -> tuple[list[str], Cursor | None]:
        if not self._search:
            return self._menu.render(look, height), None
        query, cursor = self._search.render((look.theme["dim"], "/ "), "", look.width, 1)
        if not self._search.typed:
            query[0] += paint(cut([(look.theme["dim"], "type to search")], look.width - 2))
        return [*query, *self._found().render(look, max(height - 1, 1))], cursor

    def _found(self) -> Menu:
        """A search is made when its result is needed, not for each key of a burst."""
        if self._search and self._search.text != self._searched:
            self._searched = self._search.text
            self._menu = Menu(matching(self._items, self._searched))
        return self._menu


class Question(Dialog):
    """Answers with text. It has an editor of its own, so nothing typed here enters the history."""

    def __init__(
        self,
        keymap: Keymap,
        title: str,
        message: str = "",
        text: str = "",
        *,
        masked: bool = False,
        guarded: bool = False,
    ) -> None:
        super().__init__(keymap, title, message, guarded)
        self._editor = Editor(keymap, masked=masked)
        self._editor.text = text

    def press(self, key: Key) -> None:
        if action := self.keymap.action(key, [CONFIRM, CANCEL]):
            self.answer(self._editor.take() if action == CONFIRM else None)
        else:
            self._editor.press(key)

    def body(self, look: Look, height: int) -> tuple[list[str], Cursor | None]:
        return self._editor.render((look.theme["accent"], "› "), "", look.width, height)

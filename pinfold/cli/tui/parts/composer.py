"""The editor in its frame, with the list of completions under it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pinfold.cli.tui.parts.editor import Editor
from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.keys import Key
from pinfold.cli.tui.parts.menu import MOVES, Choice, Menu
from pinfold.cli.tui.parts.screen import Cursor
from pinfold.cli.tui.parts.text import BOLD, mix, paint
from pinfold.cli.tui.parts.theme import Look

MENU_ROWS = 6
_TAB, _SUBMIT, _CANCEL = "tui.input.tab", "tui.input.submit", "app.interrupt"


class Completions(NamedTuple):
    replacing: int
    """How many characters before the cursor each choice's value takes the place of."""
    choices: Sequence[Choice]
    submits: bool = False
    """Enter sends the text as well as completing it."""


class Composer:
    def __init__(self, keymap: Keymap) -> None:
        self.editor, self._keymap = Editor(keymap), keymap
        self.complete: Callable[[str, bool], Completions | None] = lambda before, asked: None
        """Gets the text before the cursor, and whether Tab asked."""
        self.frame_role = "borderMuted"
        self._offered: tuple[str, Completions | None, Menu] | None = None
        self._asked = False

    def refresh(self) -> None:
        """Ask for the completions anew."""
        self._offered = None

    def intercepts(self, key: Key) -> bool:
        """Whether the key was for the completions, and so is for nothing else."""
        action = self._keymap.action(key, [_TAB, _SUBMIT, _CANCEL, *MOVES])
        if not action:
            self._asked &= key.text != " "
            return False
        offer, menu = self._offer()
        if not (offer and menu.selected):
            if action == _TAB:
                self._asked, self._offered = True, None
            return action == _TAB
        if action in MOVES:
            menu.move(MOVES[action])
            return True
        before, value = self.editor.before_cursor, str(menu.selected.value)
        is_typed_out = value.rstrip() == before[len(before) - offer.replacing :]
        if action != _CANCEL:
            self.editor.insert(value, offer.replacing)
        if action == _CANCEL or not value.endswith("/"):
            self._asked = False
        if action != _TAB:
            self._offered = (self.editor.before_cursor, None, Menu([]))
        return not (action == _SUBMIT and (offer.submits or is_typed_out))

    def render(self, look: Look, height: int) -> tuple[list[str], Cursor]:
        theme = look.theme
        is_shell = self.editor.typed.startswith("!")
        role = "bashMode" if is_shell and self.frame_role != "error" else self.frame_role
        rule = paint([(theme[role], ("━" if role == "error" else "─") * look.width)])
        lead = (mix(theme["bashMode" if is_shell else "accent"], BOLD), "$ " if is_shell else "› ")
        rows, (row, column) = self.editor.render(lead, "", look.width, max(height // 3, 1))
        _, menu = self._offer()
        choices = menu.render(look, min(MENU_ROWS, max(height // 3, 1))) if menu.items else []
        return [rule, *rows, rule, *choices], (row + 1, column)

    def _offer(self) -> tuple[Completions | None, Menu]:
        before = self.editor.before_cursor
        if not (self._offered and self._offered[0] == before):
            offer = None if self.editor.is_recalling else self.complete(before, self._asked)
            self._offered = (before, offer, Menu(offer.choices if offer else []))
        return self._offered[1:]

"""Which keys do what. The actions' names are Pi's, so its `keybindings.json` works here."""

from collections.abc import Iterable, Mapping

from pinfold.cli.tui.parts.keys import Key, key_name

ACTIONS = {
    "tui.input.submit": ("enter", "Send; during a run, steer it"),
    "app.message.followUp": ("alt+enter", "Send once the run is done"),
    "tui.input.newLine": ("shift+enter ctrl+j", "New line"),
    "tui.input.tab": ("tab", "Complete a command or a path"),
    "app.interrupt": ("escape", "Abort; twice when idle, open /tree"),
    "app.message.dequeue": ("alt+up", "Take queued messages back"),
    "app.clear": ("ctrl+c", "Clear the editor; twice, quit"),
    "app.exit": ("ctrl+d", "Quit, if the editor is empty"),
    "app.suspend": ("ctrl+z", "Suspend"),
    "app.editor.external": ("ctrl+g", "Write in $EDITOR"),
    "app.tools.expand": ("ctrl+o", "Fold or unfold tools' output"),
    "app.thinking.toggle": ("ctrl+t", "Fold or unfold thinking"),
    "app.thinking.cycle": ("shift+tab", "Next thinking level"),
    "app.model.select": ("ctrl+l", "Pick a model"),
    "app.model.cycleForward": ("ctrl+p", "Next model"),
    "app.model.cycleBackward": ("ctrl+shift+p alt+p", "Previous model"),
    "app.message.copy": ("ctrl+x", "Copy the last answer"),
    "app.session.new": ("", "/new"),
    "app.session.tree": ("", "/tree"),
    "app.session.fork": ("", "/fork"),
    "app.session.resume": ("", "/resume"),
    "app.models.save": ("ctrl+s", "In /model: make it the default"),
    "app.thinking.save": ("ctrl+s", "In /thinking: make it the default"),
    "app.tree.editLabel": ("shift+l", "In /tree: label the entry"),
    "app.tree.filter.cycleForward": ("ctrl+o", "In /tree: next filter"),
    "tui.editor.cursorUp": ("up", "Up, or an earlier prompt"),
    "tui.editor.cursorDown": ("down", "Down, or a later prompt"),
    "tui.editor.historyPrevious": ("", "An earlier prompt"),
    "tui.editor.historyNext": ("", "A later prompt"),
    "tui.editor.cursorLeft": ("left ctrl+b", "Left"),
    "tui.editor.cursorRight": ("right ctrl+f", "Right"),
    "tui.editor.cursorWordLeft": ("alt+left ctrl+left alt+b", "A word left"),
    "tui.editor.cursorWordRight": ("alt+right ctrl+right alt+f", "A word right"),
    "tui.editor.cursorLineStart": ("home ctrl+a", "To the line's start"),
    "tui.editor.cursorLineEnd": ("end ctrl+e", "To the line's end"),
    "tui.editor.deleteCharBackward": ("backspace shift+backspace", "Delete backward"),
    "tui.editor.deleteCharForward": ("delete shift+delete ctrl+d", "Delete forward"),
    "tui.editor.deleteWordBackward": ("ctrl+w alt+backspace", "Cut the word before"),
    "tui.editor.deleteWordForward": ("alt+d alt+delete", "Cut the word after"),
    "tui.editor.deleteToLineStart": ("ctrl+u", "Cut to the line's start"),
    "tui.editor.deleteToLineEnd": ("ctrl+k", "Cut to the line's end"),
    "tui.editor.yank": ("ctrl+y", "Put back what was cut"),
    "tui.editor.yankPop": ("alt+y", "Then swap it for an earlier cut"),
    "tui.editor.undo": ("ctrl+-", "Undo typing"),
    "tui.select.up": ("up", "In a list: up"),
    "tui.select.down": ("down", "In a list: down"),
    "tui.select.pageUp": ("pageup", "In a list: a page up"),
    "tui.select.pageDown": ("pagedown", "In a list: a page down"),
    "tui.select.confirm": ("enter", "In a list: choose"),
    "tui.select.cancel": ("escape ctrl+c", "In a list: cancel"),
    "tui.altScreen.pageUp": ("pageup", "Full screen: a page up"),
    "tui.altScreen.pageDown": ("pagedown", "Full screen: a page down"),
    "tui.altScreen.lineUp": ("", "Full screen: a line up"),
    "tui.altScreen.lineDown": ("", "Full screen: a line down"),
    "tui.altScreen.top": ("ctrl+home", "Full screen: to the start"),
    "tui.altScreen.bottom": ("ctrl+end", "Full screen: to the end"),
}
"""Each action's default keys, and what it does."""


class Keymap:
    def __init__(self) -> None:
        self.keys: dict[str, list[str]] = {}
        self._chosen: set[str] = set()
        self.load({})

    def load(self, file: Mapping[str, object]) -> None:
        """Take a `keybindings.json`, or raise `ValueError`. Actions that we lack are ignored."""
        chosen = {}
        for action in file.keys() & ACTIONS.keys():
            keys = [written] if isinstance(written := file[action], str) else written
            if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
                raise ValueError(f"{action} must be a key or a list of keys")
            chosen[action] = [*map(key_name, keys)]
        self.keys = {action: keys.split() for action, (keys, _) in ACTIONS.items()} | chosen
        self._chosen = set(chosen)

    def action(self, key: Key, among: Iterable[str]) -> str | None:
        """The first of these actions that the key is bound to. The user's own bindings go first."""
        bound = [action for action in among if key.name in self.keys[action]]
        return min(bound, key=lambda action: action not in self._chosen, default=None)

    def hint(self, action: str) -> str:
        return next(iter(self.keys[action]), "(no key)").replace("escape", "esc")

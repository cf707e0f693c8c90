"""The settings, theme and key bindings of the interface: read, applied and saved."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from pinfold import jsonfile
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.images import image_protocol
from pinfold.cli.tui.parts.theme import Theme, system_theme
from pinfold.core.messages import Json, Record
from pinfold.errors import SetupError, did_you_mean

TreeFilter = Literal["default", "no-tools", "user-only", "labeled-only", "all"]
BUILT_IN_THEMES = ("system", "dark", "light")


class TerminalPreferences(Record):
    show_images: bool = True
    image_width_cells: PositiveInt = 60
    images: Literal["auto", "kitty", "iterm2", False] = "auto"


class Preferences(Record):
    """From the user's own `settings.json` alone: no project chooses the editor that runs."""

    theme: str = "system"
    tui_mode: Literal["regular", "fullscreen"] = "regular"
    hide_thinking_block: bool = False
    quiet_startup: bool | Literal["header"] = False
    external_editor: str | None = None
    double_escape_action: Literal["tree", "fork", "none"] = "tree"
    tree_filter_mode: TreeFilter = "default"
    terminal: TerminalPreferences | None = None


class Appearance:
    def __init__(self, display: Display, agent_dir: Path, flags: Mapping[str, str | None]) -> None:
        self._display, self._agent_dir = display, agent_dir
        self._flags = {key: value for key, value in flags.items() if value}
        self.theme_files: dict[str, Json] | None = None
        """By name. None until the agent is open, and knows which there are."""
        self._is_light: bool | None = None

    def load(self) -> None:
        """Read the files anew. Raises `SetupError` for bad settings; the rest only warn."""
        display, source = self._display, self._agent_dir / "settings.json"
        self.preferences = jsonfile.validate(
            Preferences, jsonfile.read(source) | self._flags, source
        )
        terminal = self.preferences.terminal or TerminalPreferences()
        protocol = image_protocol() if terminal.images == "auto" else terminal.images
        self._load_keys()
        display.set_fullscreen(self.preferences.tui_mode == "fullscreen")
        display.restyle(
            theme=self._theme(),
            shows_thinking=not self.preferences.hide_thinking_block,
            expand_key=display.keymap.hint("app.tools.expand"),
            images=(terminal.show_images and protocol) or None,
            image_width=terminal.image_width_cells,
        )

    def save(self, key: str, value: Any) -> None:
        """Write one setting, whose key may be dotted, and leave the rest of the file as it is."""
        save_settings(self._agent_dir, {key: value})
        self._flags.pop(key, None)
        self.load()

    def use_themes(self, files: Sequence[Json]) -> None:
        self.theme_files = {str(file.get("name")): file for file in reversed(files)}
        self._display.restyle(theme=self._theme())

    def _take_background(self, reply: str) -> None:
        """The terminal's answer to the question for its background colour."""
        if found := re.search(r"rgb:([\da-f]{2})\w*/([\da-f]{2})\w*/([\da-f]{2})", reply.lower()):
            red, green, blue = (int(part, 16) for part in found.groups())
            self._is_light = 0.3 * red + 0.59 * green + 0.11 * blue > 127
            self._display.restyle(theme=self._theme())

    def _load_keys(self) -> None:
        source = self._agent_dir / "keybindings.json"
        try:
            self._display.keymap.load(jsonfile.read(source))
        except (SetupError, ValueError) as error:
            cause = error if isinstance(error, SetupError) else f"{source}: {error}."
            self._display.note(f"{cause} The keys are unchanged.", "warning")

    def _theme(self) -> Theme:
        name = self._of_pair(self.preferences.theme)
        if name == "system":
            return system_theme()
        from pinfold.cli.tui.parts.theme_files import built_in_theme, theme_from

        files = self.theme_files or {}
        try:
            if name in files:
                return theme_from(files[name])
            if name in BUILT_IN_THEMES:
                return built_in_theme(name)
            if self.theme_files is not None:
                hint = did_you_mean(name, [*BUILT_IN_THEMES, *files])
                self._display.note(f"There is no theme {name!r}.{hint} See /settings.", "warning")
        except ValueError as error:
            self._display.note(f"The theme {name!r} is not used: {error}.", "warning")
        return system_theme()

    def _of_pair(self, name: str) -> str:
        """`LIGHT/DARK` is whichever suits the background."""
        light, is_pair, dark = name.partition("/")
        if is_pair and self._is_light is None:
            self._is_light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
            self._display.ask_background(self._take_background)
        return dark if is_pair and not self._is_light else light


def save_settings(agent_dir: Path, values: Mapping[str, Any]) -> None:
    with jsonfile.edit(agent_dir / "settings.json") as settings:
        for key, value in values.items():
            group, _, name = key.rpartition(".")
            holder = settings
            if group:
                holder = settings[group] = settings.get(group) or {}
            holder[name] = value

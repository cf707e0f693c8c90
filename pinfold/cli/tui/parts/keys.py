"""Turns what a terminal sends into keys with the names of `keybindings.json`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

_MODIFIERS = ("shift", "alt", "ctrl", "super")
"""In the order of their bits in a terminal's report."""
_ALIASES = {"esc": "escape", "return": "enter", " ": "space", "c": "ctrl", "s": "shift"}
_BY_CODE = {9: "tab", 13: "enter", 27: "escape", 32: "space", 127: "backspace", 57414: "enter"}
_CONTROLS = {"c-m": "enter", "c-i": "tab", "c-h": "backspace", "c-_": "ctrl+-", "c-@": "ctrl+space"}
_MAX_SEQUENCE = 100


class Key(NamedTuple):
    name: str
    """Such as `ctrl+a`; or `paste`, `wheelup`, `wheeldown`, `background` (a reply to a query)."""
    text: str = ""
    """What it types."""


def key_name(written: str) -> str:
    """One spelling for each key. Raises `ValueError` if it is none."""
    *modifiers, key = re.split(r"\+(?=.)", written.lower())
    key = _ALIASES.get(key, key) if len(key) > 1 else key
    named = "escape|enter|tab|space|backspace|delete|insert|clear|home|end|up|down|left|right"
    is_known = re.fullmatch(rf"\S|f\d\d?|page(up|down)|{named}", key)
    if not is_known or set(modifiers) - set(_MODIFIERS):
        raise ValueError(f"{written!r} is not a key. Write one as in ctrl+shift+n or pageUp")
    return _joined(modifiers, key)


def _joined(modifiers: list[str], key: str) -> str:
    return "+".join([*(m for m in ("ctrl", "alt", "shift", "super") if m in modifiers), key])


class KeyReader:
    """Adds to prompt_toolkit's parser the Alt prefix and the reports of modern terminals."""

    def __init__(self, on_key: Callable[[Key], None]) -> None:
        self._on_key = on_key
        self._parser = Vt100Parser(self._take)
        self._sequence = ""
        """An escape, and what has followed it of a sequence that the parser does not know."""

    def feed(self, data: str) -> None:
        self._parser.feed(data)

    def flush(self) -> None:
        """Call when nothing has come for a moment: an escape by itself is then the Esc key."""
        self._parser.flush()
        sequence, self._sequence = self._sequence, ""
        if 0 < len(sequence) <= 2:
            self._on_key(Key(f"alt+{sequence[1]}" if sequence[1:] else "escape"))

    def _take(self, press: KeyPress) -> None:
        if len(self._sequence) > 1 and press.key != Keys.BracketedPaste:
            self._sequence += press.data
            ending = r"\x1b\[.*[@-~]|\x1b\].*(\x07|\x1b\\)"
            if re.fullmatch(ending, self._sequence) or len(self._sequence) > _MAX_SEQUENCE:
                sequence, self._sequence = self._sequence, ""
                if key := _reported(sequence):
                    self._on_key(key)
        elif press.key == Keys.Escape:
            if self._sequence:
                self._on_key(Key("escape"))
            self._sequence = "\x1b"
        elif self._sequence and press.key in ("[", "]"):
            self._sequence += press.data
        elif key := _reported(press.data) if _is_report(press) else _pressed(press):
            with_alt, self._sequence = self._sequence and key.name != "paste", ""
            *modifiers, base = re.split(r"\+(?=.)", key.name)
            self._on_key(Key(_joined([*modifiers, "alt"], base)) if with_alt else key)


def _is_report(press: KeyPress) -> bool:
    return press.key != Keys.BracketedPaste and press.data.startswith(("\x1b[27;", "\x1b[<"))


def _pressed(press: KeyPress) -> Key | None:
    if press.key == Keys.BracketedPaste:
        return Key("paste", press.data.replace("\r\n", "\n").replace("\r", "\n"))
    if not isinstance(press.key, Keys):
        return _typed(press.key)
    name = _CONTROLS.get(press.key.value, press.key.value)
    if name.startswith("<"):
        return None
    *modifiers, key = name.split("-") if "+" not in name else [name]
    return Key(_joined([_ALIASES[modifier] for modifier in modifiers], key))


def _typed(character: str) -> Key:
    name = f"shift+{character.lower()}" if character.isupper() else character
    return Key(name.replace(" ", "space"), character)


def _reported(sequence: str) -> Key | None:
    if sequence.startswith("\x1b]11;"):
        return Key("background", sequence)
    if wheel := re.match(r"\x1b\[<6([45]);", sequence):
        return Key("wheelup" if wheel[1] == "4" else "wheeldown")
    if kitty := re.fullmatch(r"\x1b\[(\d{1,6})(?:;(\d+))?u", sequence):
        code, bits = int(kitty[1]), int(kitty[2] or 1) - 1
    elif xterm := re.fullmatch(r"\x1b\[27;(\d+);(\d{1,6})~", sequence):
        code, bits = int(xterm[2]), int(xterm[1]) - 1
    else:
        return None
    modifiers = [name for bit, name in enumerate(_MODIFIERS) if bits >> bit & 1]
    if modifiers in ([], ["shift"]) and chr(code).isprintable():
        return _typed(chr(code).upper() if modifiers else chr(code))
    return Key(_joined(modifiers, _BY_CODE.get(code, chr(code).lower())))

"""Helpers for the tests that need no terminal."""

import re

from pinfold.cli.tui.parts.keys import Key, KeyReader
from pinfold.cli.tui.parts.theme import ROLES, Look, from_palette

THEME = from_palette({hue: f"38;5;{number}" for number, hue in enumerate(ROLES)})
PLAIN = from_palette({})


def look(width=60, theme=THEME, **more):
    return Look(width, theme, **more)


def plain(lines):
    """Without colours. Any other control is left in, for a test to find."""
    return [re.sub(r"\x1b\[[0-9;]*m", "", line).rstrip() for line in lines]


def keys(sent):
    """The keys for what a terminal sends."""
    read: list[Key] = []
    reader = KeyReader(read.append)
    reader.feed(sent)
    reader.flush()
    return read


def press(target, sent):
    for key in keys(sent):
        target.press(key)

"""Which colour each role has. The roles are those of Pi's theme files."""

import os
from collections.abc import Mapping
from typing import NamedTuple

FAINT = "2"

# Each role takes the colour of one of these few, unless a theme file names its own.
ROLES = {
    "accent": "accent borderAccent mdHeading mdListBullet customMessageLabel syntaxFunction",
    "violet": "syntaxKeyword",
    "cyan": "mdCode mdLink syntaxType",
    "green": "success toolDiffAdded syntaxString bashMode",
    "yellow": "warning syntaxNumber",
    "red": "error toolDiffRemoved",
    "muted": "muted thinkingText toolOutput toolDiffContext mdQuote mdLinkUrl syntaxComment",
    "dim": "dim borderMuted mdHr mdQuoteBorder mdCodeBlockBorder",
    "panel": "userMessageBg",
    "plain": "text toolTitle userMessageText customMessageText mdCodeBlock syntaxVariable"
    " syntaxOperator syntaxPunctuation",
}
_HUES = {"accent": "34", "violet": "35", "cyan": "36", "green": "32", "yellow": "33", "red": "31"}
_GREYS = {"muted": FAINT, "dim": FAINT}

Theme = Mapping[str, str]
"""From a role to its style."""


class Look(NamedTuple):
    """All that decides how content becomes lines."""

    width: int
    theme: Theme
    expanded: bool = False
    """Tools' output is shown whole."""
    shows_thinking: bool = True
    expand_key: str = "ctrl+o"
    images: str | None = None
    """The terminal's protocol for them: `kitty` or `iterm2`."""
    image_width: int = 60


def from_palette(palette: Mapping[str, str]) -> dict[str, str]:
    return {role: palette.get(hue, "") for hue, roles in ROLES.items() for role in roles.split()}


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR")


def system_theme() -> Theme:
    """The terminal's own sixteen colours, which suit its background whatever that is."""
    return from_palette(_HUES | _GREYS if wants_colour() else _GREYS)

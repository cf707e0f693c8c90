"""The built-in dark and light themes, and theme files in Pi's format."""

import os
from collections.abc import Mapping

from rich.color import Color, ColorSystem

from pinfold.cli.tui.parts.colours import parse_colour
from pinfold.cli.tui.parts.theme import Theme, from_palette, system_theme, wants_colour

_HUES = ("accent", "violet", "cyan", "green", "yellow", "red", "muted", "dim", "panel")
BUILT_IN = {
    "dark": "#7fb0f5 #c39cf0 #6cc9cf #8fcb88 #e5bb6b #f08584 #9aa3b2 #6b7483 #2b303b",
    "light": "#1f5fc4 #7c3fbf #0b727c #27762c #8f6200 #c22f35 #5b6470 #868e99 #ebeef3",
}


def built_in_theme(name: str) -> Theme:
    colours = from_palette(dict(zip(_HUES, BUILT_IN[name].split(), strict=True)))
    return theme_from({"colors": colours})


def theme_from(file: Mapping[str, object]) -> Theme:
    """A role that the file leaves out keeps the terminal's colour. Raises `ValueError`."""
    colours, variables = file.get("colors"), file.get("vars", {})
    if not (isinstance(colours, dict) and isinstance(variables, dict)):
        raise ValueError('"colors" and "vars" must be objects')
    styles = {role: _style(role, value, variables) for role, value in colours.items()}
    return {**system_theme(), **(styles if wants_colour() else {})}


def _style(role: str, value: object, variables: Mapping[str, object]) -> str:
    seen = set()
    while isinstance(value, str) and value in variables:
        if value in seen:
            raise ValueError(f"the variable {value!r} refers to itself")
        seen.add(value)
        value = variables[value]
    if value == "":
        return ""
    if type(value) is int and 0 <= value <= 255:
        colour = Color.from_ansi(value)
    elif isinstance(value, str) and (rgb := parse_colour(value)):
        colour = Color.from_rgb(*rgb)
    else:
        raise ValueError(f"{role} is {value!r}, which is neither a colour nor one of the vars")
    if os.environ.get("COLORTERM") not in ("truecolor", "24bit"):
        colour = colour.downgrade(ColorSystem.EIGHT_BIT)
    return ";".join(colour.get_ansi_codes(foreground=not role.endswith("Bg")))

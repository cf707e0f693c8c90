"""Reads the ways in which a theme file may write a colour. Oklab and Okhsl are Ottosson's."""

import math
import re
from collections.abc import Callable

Rgb = tuple[int, int, int]
_Linear = tuple[float, float, float]

_NUMBER = r"\s*([+-]?(?:\d+\.?\d*|\.\d+))(%|deg)?"


def parse_colour(text: str) -> Rgb | None:
    """`#0af`, `#00aaff`, `oklch(62% 0.1 200)` or `okhsl(250 60% 55%)`; None for anything else."""
    if re.fullmatch(r"#(?:[0-9a-fA-F]{3}){1,2}", text):
        red, green, blue = bytes.fromhex(text[1:] if text[4:] else re.sub("(.)", r"\1\1", text[1:]))
        return red, green, blue
    if not (found := re.fullmatch(rf"(oklch|okhsl)\({_NUMBER * 3}\s*\)", text[:99].lower())):
        return None
    x, y, z = (float(found[n]) / (100 if found[n + 1] == "%" else 1) for n in (2, 4, 6))
    if found[1] == "oklch":
        return _from_oklch(_unit(x), max(y, 0), math.radians(z))
    return _from_okhsl(math.radians(x), _unit(y), _unit(z))


def _from_oklch(lightness: float, chroma: float, hue: float) -> Rgb:
    linear = _linear(lightness, min(chroma, _most_chroma(lightness, hue)), hue)
    red, green, blue = (
        round(255 * (12.92 * part if part <= 0.0031308 else 1.055 * part ** (1 / 2.4) - 0.055))
        for part in map(_unit, linear)
    )
    return red, green, blue


def _from_okhsl(hue: float, saturation: float, perceived: float) -> Rgb:
    light = (perceived**2 + 0.206 * perceived) / (1.206 / 1.03 * (perceived + 0.03))
    if not 1e-4 < light < 1 - 1e-4:
        return _from_oklch(_unit(light), 0, hue)
    a, b, dark, most = math.cos(hue), math.sin(hue), 1 - light, _most_chroma(light, hue)
    # The gamut at one hue is nearly a triangle, whose tip is the cusp.
    slope = _largest(lambda chroma: min(_linear(1, chroma, hue)) >= 0)
    cusp = max(_linear(1, slope, hue)) ** (-1 / 3)
    scale = most / min(light * slope, dark * cusp * slope / (1 - cusp))
    s = -2.13704948 - 10.02301043 * b + a * (-4.24894561 + 5.38770819 * b + 4.69891013 * a)
    s = 0.11516993 + 1 / (7.4477897 + 4.1590124 * b + a * (-2.19557347 + 1.75198401 * b + a * s))
    t = -0.27087943 + 0.6122399 * b + a * (0.00299215 - 0.45399568 * b - 0.14661872 * a)
    t = 0.11239642 + 1 / (1.6132032 - 0.68124379 * b + a * (0.40370612 + 0.90148123 * b + a * t))
    middle = 0.9 * scale * ((light * s) ** -4 + (dark * t) ** -4) ** -0.25
    least = ((light * 0.4) ** -2 + (dark * 0.8) ** -2) ** -0.5
    if saturation < 0.8:
        base, top, part, rise = 0.0, middle, saturation / 0.8, 0.8 * least
    else:
        base, top, part, rise = middle, most, (saturation - 0.8) / 0.2, 0.3125 * middle**2 / least
    return _from_oklch(light, base + part * rise / (1 - (1 - rise / (top - base)) * part), hue)


def _linear(lightness: float, chroma: float, hue: float) -> _Linear:
    a, b = chroma * math.cos(hue), chroma * math.sin(hue)
    long = (lightness + 0.3963377774 * a + 0.2158037573 * b) ** 3
    medium = (lightness - 0.1055613458 * a - 0.0638541728 * b) ** 3
    short = (lightness - 0.0894841775 * a - 1.291485548 * b) ** 3
    return (
        4.0767416621 * long - 3.3077115913 * medium + 0.2309699292 * short,
        -1.2684380046 * long + 2.6097574011 * medium - 0.3413193965 * short,
        -0.0041960863 * long - 0.7034186147 * medium + 1.707614701 * short,
    )


def _most_chroma(lightness: float, hue: float) -> float:
    return _largest(lambda chroma: all(0 <= x <= 1 for x in _linear(lightness, chroma, hue)))


def _largest(holds: Callable[[float], bool]) -> float:
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _unit(number: float) -> float:
    return min(max(number, 0), 1)

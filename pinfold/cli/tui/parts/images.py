"""Images in the scrollback, where the terminal can show them."""

import base64
import io
import math
import os

from pinfold.cli.tui.parts.screen import Graphic
from pinfold.cli.tui.parts.text import prose
from pinfold.cli.tui.parts.theme import Look

MAX_ROWS = 20
MAX_PIXELS = 50_000_000
_KITTY_CHUNK = 4096


def image_protocol() -> str | None:
    """tmux and screen pass neither protocol on."""
    program, term = os.environ.get("TERM_PROGRAM", "").lower(), os.environ.get("TERM", "")
    if "TMUX" in os.environ or term.startswith(("tmux", "screen")):
        return None
    if "kitty" in term or "ghostty" in term or program in ("ghostty", "wezterm"):
        return "kitty"
    return "iterm2" if program == "iterm.app" else None


def picture(data: str, look: Look) -> list[str]:
    """The lines for an image in base64. The terminal gets a PNG of our making, never `data`."""
    from PIL import Image

    try:
        formats = ("PNG", "JPEG", "GIF", "WEBP")
        image = Image.open(io.BytesIO(base64.b64decode(data)), formats=formats)
        caption = prose(f"[image, {image.width}×{image.height}]", look.theme["dim"], look.width)
        if not look.images or image.width * image.height > MAX_PIXELS:
            return caption
        # A cell is about 10 pixels wide and twice as high.
        image.thumbnail((10 * min(look.image_width, look.width - 2), 20 * MAX_ROWS))
        image.convert("RGBA").save(png := io.BytesIO(), "PNG")
    except (OSError, ValueError, Image.DecompressionBombError):
        return prose("[an image that cannot be read]", look.theme["dim"], look.width)
    columns, rows = math.ceil(image.width / 10), math.ceil(image.height / 20)
    encode = _kitty if look.images == "kitty" else _iterm2
    drawing = encode(base64.b64encode(png.getvalue()).decode(), columns, rows)
    # Blank lines make room first, so that drawing scrolls nothing.
    return [*[""] * rows, Graphic(f"\x1b7\x1b[{rows}A\x1b[3G{drawing}\x1b8{caption[0]}")]


def _kitty(png: str, columns: int, rows: int) -> str:
    pieces = []
    for start in range(0, len(png), _KITTY_CHUNK):
        keys = "" if start else f"a=T,f=100,q=2,C=1,c={columns},r={rows},"
        end = start + _KITTY_CHUNK
        pieces.append(f"\x1b_G{keys}m={int(end < len(png))};{png[start:end]}\x1b\\")
    return "".join(pieces)


def _iterm2(png: str, columns: int, rows: int) -> str:
    return f"\x1b]1337;File=inline=1;width={columns};height={rows}:{png}\x07"

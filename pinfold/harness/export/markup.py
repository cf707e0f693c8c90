"""Text as HTML. Whatever a user, a model or a tool wrote reaches the page through here."""

import html
import re
from functools import cache

from markdown_it import MarkdownIt

from pinfold.core.messages import Content, Image

_MAX_MARKDOWN = 100_000
"""Longer text is shown plain: Markdown's worst cases take more than linear time."""
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def escape(value: object) -> str:
    """Safe in an element and in a quoted attribute."""
    return html.escape(_visible(str(value)))


def plain(text: str) -> str:
    return f'<div class="plain">{escape(text)}</div>'


def code(text: str) -> str:
    return f"<pre>{escape(text.rstrip())}</pre>" if text.strip() else ""


def markdown(text: str) -> str:
    if len(text) > _MAX_MARKDOWN:
        return plain(text)
    return f'<div class="prose">{_parser().render(_visible(text))}</div>'


def diff(text: str) -> str:
    lines = (
        f'<span class="{_DIFF_CLASSES.get(line[:1], "same")}">{escape(line) or " "}</span>'
        for line in text.rstrip("\n").split("\n")
    )
    return f'<pre class="diff">{"".join(lines)}</pre>'


def blocks(content: str | list[Content], *, as_code: bool = False) -> str:
    show = code if as_code else plain
    if isinstance(content, str):
        return show(content)
    return "".join(_image(b) if isinstance(b, Image) else show(b.text) for b in content)


def fold(kind: str, title: str, body: str, *, is_open: bool = False) -> str:
    """A part that opens on a click. `title` and `body` are HTML."""
    state = " open" if is_open else ""
    return f'<details class="{kind}"{state}><summary>{title}</summary>{body}</details>'


def shortened(text: str, limit: int = 100) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _image(image: Image) -> str:
    if image.mime_type not in _IMAGE_TYPES:
        return plain(f"(an image of type {image.mime_type})")
    return f'<img alt="An attached image" src="data:{image.mime_type};base64,{escape(image.data)}">'


def _visible(text: str) -> str:
    """Drop colour codes, and spell out characters that would hide or reorder what is shown."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


@cache
def _parser() -> MarkdownIt:
    # No images: opening the page must not send a request to an address that a model chose.
    return MarkdownIt("js-default", {"html": False}).disable("image")

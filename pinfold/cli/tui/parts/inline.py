"""Emphasis, code and links within one line of Markdown."""

import re
from functools import cache
from typing import TYPE_CHECKING

from pinfold.cli.tui.parts.text import BOLD, ITALIC, STRIKE, UNDERLINE, Span, clean, mix
from pinfold.cli.tui.parts.theme import Theme

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


def inline(text: str, theme: Theme, base: str = "") -> list[Span]:
    """A link's target is always shown, so that its words cannot hide where it leads."""
    if not re.search(r"[*_`\[~\\&<]", text):
        return [(base, text)]
    link = mix(theme["mdLink"], UNDERLINE)
    opens = {"strong_open": BOLD, "em_open": ITALIC, "s_open": STRIKE, "link_open": link}
    spans: list[Span] = []
    styles, target = [base], ""
    for token in _parser().parseInline(text)[0].children or ():
        if token.type in opens:
            styles.append(opens[token.type])
            target = str(token.attrs.get("href", target))
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close" and not (spans and spans[-1][1] == target):
                spans.append((theme["mdLinkUrl"], f" ({target})"))
        elif token.type == "code_inline":
            # With no colour, the backticks are all that tells code from words.
            code = token.content if theme["mdCode"] else f"`{token.content}`"
            spans.append((mix(*styles, theme["mdCode"]), code))
        elif token.type == "image":
            spans.append((theme["mdLinkUrl"], f"[{token.content}] ({token.attrs['src']})"))
        else:
            spans.append((mix(*styles), token.content))
    # An entity such as &#10; has only now become a character.
    return [(style, clean(piece).replace("\n", " ")) for style, piece in spans]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")

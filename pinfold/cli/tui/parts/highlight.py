"""Colours code a line at a time, so that a line can be settled as soon as it is whole."""

from functools import lru_cache
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, Punctuation, String
from pygments.util import ClassNotFound

from pinfold.cli.tui.parts.text import Span
from pinfold.cli.tui.parts.theme import Theme

MAX_LINE = 400
"""A longer line stays plain: lexers are regular expressions, and some are slow on odd input."""
MAX_OPEN_CHARS = 600
_ROLES = (
    (Comment, "syntaxComment"),
    (Keyword.Type, "syntaxType"),
    (Keyword, "syntaxKeyword"),
    (Operator.Word, "syntaxKeyword"),
    (Name.Function, "syntaxFunction"),
    (Name.Tag, "syntaxFunction"),
    (Name.Class, "syntaxType"),
    (Name.Builtin, "syntaxType"),
    (Name, "syntaxVariable"),
    (String, "syntaxString"),
    (Number, "syntaxNumber"),
    (Operator, "syntaxOperator"),
    (Punctuation, "syntaxPunctuation"),
    (Generic.Inserted, "toolDiffAdded"),
    (Generic.Deleted, "toolDiffRemoved"),
)


class Highlighter:
    """`language` is a name or a file's extension. An unknown one gives plain text."""

    def __init__(self, language: str, theme: Theme) -> None:
        self._lexer, self._theme = _lexer(language.lower()), theme
        self._open = ""
        """The lines since a string or a comment began that has not ended."""

    def line(self, text: str) -> list[Span]:
        if not self._lexer or len(text) > MAX_LINE:
            return [(self._theme["mdCodeBlock"], text)]
        source, start = f"{self._open}{text}\n", len(self._open)
        # Lexers know such a comment only by its end.
        in_comment = source.rfind("/*") > source.rfind("*/")
        spans, is_open, at = [], False, 0
        for _, kind, piece in self._lexer.get_tokens_unprocessed(source + "*/" * in_comment):
            if shown := piece[max(start - at, 0) : max(len(source) - 1 - at, 0)]:
                spans.append((self._theme[_role(kind)], shown))
            if at < len(source) <= at + len(piece):
                is_open = _role(kind) == "syntaxString" or kind is Comment.Multiline
            at += len(piece)
        # The first line says what is open, so that is the one to keep of a long run.
        kept = source if len(source) < MAX_OPEN_CHARS else source[: source.index("\n") + 1]
        self._open = kept if is_open else ""
        # Some lexers drop or add text.
        return spans if "".join(piece for _, piece in spans) == text else [("", text)]


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    try:
        return find_lexer_class_by_name(language)() if language else None
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _role(kind: Any) -> str:
    return next((role for family, role in _ROLES if kind in family), "mdCodeBlock")

"""A text with differences that do not matter ironed out, and the way back to its positions."""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property

_LOOK_ALIKES = str.maketrans("‘’‚‛“”„‟‐‑‒–—―−", "''''" + '""""' + "-------")
_BLANK = r"[ \t\u00a0\u2000-\u200a\u202f\u205f\u3000]"
_TRAILING_BLANKS = rf"(?P<blanks>{_BLANK}(?<!{_BLANK}{{2}}){_BLANK}*+(?=\n))"
_ACCENT = r"[\u0300-\u036f\u3099\u309a]"


class View:
    """`source`, with each match of `pattern` rewritten."""

    def __init__(
        self, source: str, pattern: str | None, rewrite: Callable[[re.Match[str]], str]
    ) -> None:
        self._source, self._pattern, self._rewrite = source, pattern, rewrite
        self.text = re.sub(pattern, rewrite, source) if pattern else source

    def source_span(self, start: int, end: int) -> tuple[int, int] | None:
        """The least of the source that gives this span. None if it splits a rewritten piece."""
        starts, ends, shifts = self._pieces
        before_start, before_end = bisect_right(ends, start), bisect_left(starts, end)
        if before_start < len(starts) and starts[before_start] < start:
            return None
        if before_end and ends[before_end - 1] > end:
            return None
        return start + shifts[before_start], end + shifts[before_end]

    @cached_property
    def _pieces(self) -> tuple["array[int]", "array[int]", "array[int]"]:
        """Where each rewritten piece lies in the view; and after n of them, the source's lead."""
        starts, ends, shifts = array("q"), array("q"), array("q", [0])
        for found in re.finditer(self._pattern, self._source) if self._pattern else ():
            starts.append(found.start() - shifts[-1])
            ends.append(starts[-1] + len(self._rewrite(found)))
            shifts.append(found.end() - ends[-1])
        return starts, ends, shifts


def with_plain_newlines(text: str) -> View:
    return View(text, "\r\n" if "\r" in text else None, lambda ending: "\n")


def folded(text: str) -> View:
    """Without trailing blanks, and with plain quotes, dashes, spaces and compatibility forms."""
    # A search of every character is slow, so look only for what this text can hold.
    alphabet = "" if text.isascii() else "".join(sorted(set(text)))
    unusual = "".join(character for character in alphabet if _fold(character) != character)
    patterns = []
    if any(f"{blank}\n" in text for blank in re.findall(_BLANK, f" \t{unusual}")):
        patterns.append(_TRAILING_BLANKS)
    if re.search(_ACCENT, alphabet):
        patterns.append(rf"[^\n]{_ACCENT}{{1,8}}")
    if unusual:
        patterns.append(f"[{unusual}]")
    return View(text, "|".join(patterns), lambda found: "" if found.lastgroup else _fold(found[0]))


def _fold(piece: str) -> str:
    return unicodedata.normalize("NFKC", piece).translate(_LOOK_ALIKES)

"""Markdown as it streams in. A line is drawn for good once it is whole, so the cost is linear."""

import copy
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pinfold.cli.tui.parts.inline import inline
from pinfold.cli.tui.parts.text import (
    BOLD,
    INDENT,
    ITALIC,
    Span,
    cells_of,
    clean,
    count,
    cut,
    mix,
    paint,
    split_rows,
    wrap,
)
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.parts.transcript import Block

if TYPE_CHECKING:
    from pinfold.cli.tui.parts.highlight import Highlighter

PIECE = 800
"""A longer line is taken in pieces of about this many characters."""
TABLE_ROWS = 60
"""A longer table is drawn in parts."""
_FENCE = r"( *)(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#-]*)"
_ITEM = r"( *)([-*+]|\d{1,9}[.)]) +(\[[ xX]\] )?"


class Markdown(Block):
    def __init__(self, text: str = "", *, is_done: bool = True) -> None:
        self.is_done = is_done
        self._pieces = [text]
        self._stream: _Stream | None = None
        self._fed = 0

    def append(self, text: str) -> None:
        self._pieces.append(text)

    def finish(self, text: str) -> None:
        """End with the whole text, which an extension may have changed."""
        if text != "".join(self._pieces):
            self._pieces, self._stream = [text], None
        self.is_done = True

    def style(self, look: Look) -> str:
        return look.theme["text"]

    def settled(self, look: Look) -> Sequence[str]:
        if not (self._stream and self._stream.look == look):
            self._stream, self._fed = _Stream(look, self.style(look)), 0
        self._stream.feed("".join(self._pieces[self._fed :]))
        self._fed = len(self._pieces)
        if self.is_done:
            self._stream.finish()
        return self._stream.lines

    def unsettled(self, look: Look) -> Sequence[str]:
        """Call `settled` first."""
        return self._stream.preview() if self._stream and not self.is_done else []


class Thought(Markdown):
    """A model's thinking, which folds to one line."""

    def style(self, look: Look) -> str:
        return mix(look.theme["thinkingText"], ITALIC)

    def settled(self, look: Look) -> Sequence[str]:
        if look.shows_thinking:
            return super().settled(look)
        if not (self.is_done and (words := len("".join(self._pieces).split()))):
            return []
        summary = (self.style(look), f"Thought for {count(words, 'word')}")
        return [paint(cut([INDENT, summary], look.width))]

    def unsettled(self, look: Look) -> Sequence[str]:
        return super().unsettled(look) if look.shows_thinking else []


class _Stream:
    def __init__(self, look: Look, base: str) -> None:
        self.look, self._base = look, base
        self.lines: list[str] = []
        self._rest = ""
        """What has come of the line that is not yet whole."""
        self._owes_gap = self._has_lines = False
        self._fence: tuple[int, str, Highlighter] | None = None
        self._table: list[str] = []
        self._begun: tuple[list[Span], list[Span], str, list[Span]] | None = None
        """Of a line taken in pieces: its lead, its hang, its style and its unfinished row."""

    def feed(self, text: str) -> None:
        *whole, rest = (self._rest + text).split("\n")
        for line in whole:
            self._take(self._without_pieces(line.removesuffix("\r")))
        self._rest = self._without_pieces(rest)

    def finish(self) -> None:
        if self._rest or self._begun:
            self._take(self._rest)
        self._rest = ""
        self._end_table()

    def preview(self) -> list[str]:
        """The lines that would be added if the text ended here."""
        twin = copy.copy(self)
        twin.lines, twin._table = [], self._table[:]
        if self._fence:
            twin._fence = (*self._fence[:2], copy.copy(self._fence[2]))
        if re.fullmatch(r" *(`+|~+)\w*", self._rest):
            twin._rest = ""
        twin.finish()
        return twin.lines

    def _without_pieces(self, line: str) -> str:
        start = 0
        while len(line) - start > PIECE + 1:
            end = start + _piece_length(line[start : start + PIECE])
            self._take(line[start:end], is_whole=False)
            start = end
        return line[start:]

    def _take(self, line: str, *, is_whole: bool = True) -> None:
        line, theme = clean(line), self.look.theme
        if self._begun:
            lead, hang, style, row = self._begun
            spans = [(style, line)] if self._fence else inline(line, theme, style)
            self._flow(lead, hang, style, row + spans, is_whole)
        elif self._fence:
            self._take_code(line, is_whole)
        elif line.lstrip().startswith("|") and is_whole:
            self._table.append(line)
            if len(self._table) >= TABLE_ROWS:
                heading = self._table[:2]
                self._end_table()
                self._table = heading if _is_table(heading) else []
        else:
            self._end_table()
            self._take_text(line, is_whole)

    def _take_code(self, line: str, is_whole: bool) -> None:
        assert self._fence
        depth, marks, highlighter = self._fence
        margin = len(line) - len(line.lstrip())
        if line.strip().startswith(marks) and not line.strip(f" {marks[0]}") and margin < depth + 4:
            self._fence = None
            return
        theme = self.look.theme
        lead = [INDENT, self._margin(depth), (theme["mdCodeBlockBorder"], "│ ")]
        spans = highlighter.line(line[min(depth, margin) :])
        self._flow(lead, lead, theme["mdCodeBlock"], spans, is_whole)

    def _take_text(self, line: str, is_whole: bool) -> None:
        theme, style, lead = self.look.theme, self._base, [INDENT]
        if is_whole and not line.strip():
            self._owes_gap = self._has_lines
            return
        if is_whole and (fence := re.match(_FENCE, line)):
            from pinfold.cli.tui.parts.highlight import Highlighter

            self._fence = (len(fence[1]), fence[2], Highlighter(fence[3], theme))
            return
        if is_whole and re.fullmatch(r" *([-*_=])( *\1){2,} *", line):
            self._add(wrap([(theme["mdHr"], "┄" * min(self.look.width - 2, 24))], self.look.width))
            return
        if quote := re.match(r"( *> ?){1,4}", line):
            lead.append((theme["mdQuoteBorder"], "▎ " * quote[0].count(">")))
            line, style = line[quote.end() :], mix(style, theme["mdQuote"])
        hang = lead[:]
        if heading := re.match(r" {0,3}#{1,6} +", line):
            line, style = line[heading.end() :], mix(style, theme["mdHeading"], BOLD)
        elif item := re.match(_ITEM, line):
            bullet = item[2] if item[2][0].isdigit() else "•"
            own = [self._margin(len(item[1])), (theme["mdListBullet"], f"{bullet} {item[3] or ''}")]
            lead, line = lead + own, line[item.end() :]
            hang.append(("", " " * cells_of(own)))
        else:
            lead = hang = [*lead, self._margin(len(line) - len(line.lstrip()))]
        self._flow(lead, hang, style, inline(line.lstrip(), theme, style), is_whole)

    def _flow(
        self, lead: list[Span], hang: list[Span], style: str, spans: list[Span], is_whole: bool
    ) -> None:
        rows = split_rows(spans, max(self.look.width - cells_of(lead), 2), words=not self._fence)
        last = None if is_whole else rows.pop()
        self._add([paint([*(hang if number else lead), *row]) for number, row in enumerate(rows)])
        self._begun = None if last is None else (hang if rows else lead, hang, style, last)

    def _end_table(self) -> None:
        rows, self._table = self._table, []
        if _is_table(rows):
            from pinfold.cli.tui.parts.renderables import table

            self._add(table(rows, self.look))
        else:
            for row in rows:
                self._take_text(row, True)

    def _margin(self, depth: int) -> Span:
        return ("", " " * min(depth, self.look.width // 4))

    def _add(self, lines: list[str]) -> None:
        if lines:
            self.lines += [""] * self._owes_gap + lines
            self._owes_gap, self._has_lines = False, True


def _is_table(rows: Sequence[str]) -> bool:
    return len(rows) > 1 and "-" in rows[1] and not rows[1].strip("|:- ")


def _piece_length(text: str) -> int:
    """Up to the start of a word, if possible one that is outside any emphasis, code or link."""
    starts = [space.end() for space in re.finditer(r" (?=\S)", text) if space.end() > PIECE // 2]
    for end in reversed(starts):
        head = text[:end]
        is_closed = head.count("[") <= head.count("]")
        if is_closed and not any(head.count(mark) % 2 for mark in ("`", "**", "*")):
            return end
    return starts[-1] if starts else len(text)

"""Measures, wraps and styles text. A line is a string whose only control sequences are colours."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import wcwidth

from pinfold.cli.console import printable

Span = tuple[str, str]
"""A style, as the parameters of an SGR sequence, and clean text with no line break."""

BOLD, ITALIC, UNDERLINE, REVERSE, STRIKE = "1", "3", "4", "7", "9"
INDENT: Span = ("", "  ")


def clean(text: str) -> str:
    """Text in which the only control left is the line feed."""
    return printable(text).expandtabs(4)


def one_line(text: str, most: int = 500) -> str:
    return " ".join(clean(text[:most]).split())


def cells(text: str) -> int:
    """The columns that a line takes."""
    return len(text) if text.isascii() and "\x1b" not in text else wcwidth.width(text)


def cells_of(spans: Iterable[Span]) -> int:
    return sum(cells(text) for _, text in spans)


def characters(text: str) -> Iterator[str]:
    """What a person sees as one character each: an accented letter, a flag, a family."""
    return iter(text) if text.isascii() else wcwidth.iter_graphemes(text)


def mix(*styles: str) -> str:
    return ";".join(filter(None, styles))


def paint(spans: Iterable[Span]) -> str:
    return "".join(f"\x1b[{style}m{text}\x1b[m" if style else text for style, text in spans if text)


def row_starts(text: str, width: int, *, words: bool = True) -> list[int]:
    """Where each row begins. A space at a break stays on the row before, even past its end."""
    if text.isascii() and (len(text) <= width or not words):
        return list(range(0, len(text) or 1, max(width, 1)))
    starts, position, used, word_start = [0], 0, 0, 0
    for character in characters(text):
        size = cells(character)
        if size > 1:
            word_start = position
        hangs = words and character == " " and used <= width
        if used + size > width and used and not hangs:
            starts.append(word_start if words and word_start > starts[-1] else position)
            used = cells(text[starts[-1] : position])
        position, used = position + len(character), used + size
        if character == " " or size > 1:
            word_start = position
    return starts


def split_rows(spans: Sequence[Span], width: int, *, words: bool = True) -> list[list[Span]]:
    whole = "".join(text for _, text in spans)
    rows, index, offset = [], 0, 0
    for start, end in pairwise([*row_starts(whole, width, words=words), len(whole)]):
        if words and end < len(whole) and whole[end - 1] == " ":
            end -= 1
        row = []
        while index < len(spans) and offset < end:
            style, text = spans[index]
            row.append((style, text[max(start - offset, 0) : end - offset]))
            if offset + len(text) > end:
                break
            index, offset = index + 1, offset + len(text)
        rows.append(row)
    if cells_of(rows[-1]) > width and whole.endswith(" "):
        style, text = rows[-1].pop()
        rows[-1].append((style, text[:-1]))
    return rows


def wrap(
    spans: Sequence[Span],
    width: int,
    lead: Sequence[Span] = (INDENT,),
    hang: Sequence[Span] | None = None,
    *,
    words: bool = True,
) -> list[str]:
    """Lines of which the first starts with `lead` and the rest with `hang`, or as many spaces."""
    hang = [("", " " * cells_of(lead))] if hang is None else hang
    rows = split_rows(spans, max(width - cells_of(lead), 2), words=words)
    return [paint([*(hang if number else lead), *row]) for number, row in enumerate(rows)]


def prose(text: str, style: str, width: int, lead: Span = INDENT) -> list[str]:
    """Foreign text of any number of lines, cleaned and wrapped, with `lead` before the first."""
    blank = ("", " " * cells(lead[1]))
    return [
        line
        for number, part in enumerate(clean(text).split("\n"))
        for line in wrap([(style, part)], width, [blank if number else lead])
    ]


def cut(spans: Sequence[Span], width: int) -> list[Span]:
    """As much as fits, with an ellipsis if that is not all."""
    if cells_of(spans) <= width:
        return list(spans)
    kept = split_rows(spans, width - 1, words=False)[0] if width > 2 else []
    return [*kept, (kept[-1][0] if kept else "", "…"[: max(width, 0)])]


def spread(left: Sequence[Span], right: Sequence[Span], width: int) -> list[Span]:
    """Both ends of one line. The left gives way first."""
    right = cut(right, width)
    left = cut(left, width - cells_of(right) - 2 * bool(right))
    return [*left, ("", " " * (width - cells_of(left) - cells_of(right))), *right]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

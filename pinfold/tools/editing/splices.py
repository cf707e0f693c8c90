"""An edit, once its place is known."""

from collections.abc import Iterable
from typing import NamedTuple


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def apply_splices(
    text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None
) -> str:
    """`text[start:end]` after the splices, which lie within it, in order."""
    parts = []
    for splice in splices:
        parts += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join([*parts, text[start:end]])


def split_lines(text: str) -> list[str]:
    """With their endings. Unlike `str.splitlines`, only a newline ends a line."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])

"""Shows the place that an edit which matched nothing most likely meant."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator

_MAX_LINES_SHOWN = 20
_MAX_LINE_CHARS = 300
_MIN_LIKENESS = 0.2
_SHORTLIST = 500
# Pieces of words, so that a name with one typo still resembles its original.
_PIECE = r"\w{1,4}"


def nearest_match(text: str, old: str) -> str:
    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    start = _by_whole_lines(lines, wanted)
    if start is None:
        start = _by_likeness(lines, wanted)
    if start is None:
        return "Nothing in the file is like it: read the file again."
    # In a long text, what matters is where the two part.
    pairs = zip(lines[start:], wanted, strict=False)
    same = next((n for n, (line, other) in enumerate(pairs) if other not in line), 0)
    first = start + (0 if same < _MAX_LINES_SHOWN else same - 2)
    end = min(start + len(wanted), first + _MAX_LINES_SHOWN, len(lines))
    shown = "\n".join(_clipped(lines[at], wanted[at - start]) for at in range(first, end))
    return f"The nearest match, from line {first + 1}:\n{shown}"


def _by_whole_lines(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that both have, apart from indentation, votes by its length for a start."""
    offsets = {line.strip(): offset for offset, line in enumerate(wanted) if line.strip()}
    votes: Counter[int] = Counter()
    for number, line in enumerate(map(str.strip, lines)):
        if line in offsets:
            votes[max(number - offsets[line], 0)] += len(line)
    for start, weight in votes.most_common(1):
        if 3 * weight >= sum(map(len, offsets)):
            return start
    return None


def _by_likeness(lines: list[str], wanted: list[str]) -> int | None:
    longest = max(wanted, key=lambda line: len(line.strip()))
    pieces_of = re.compile(_PIECE).findall
    pieces = set(pieces_of(longest.lower()))
    triples = set(_triples(longest))

    def rough_likeness(line: str) -> int:
        return len(pieces.intersection(pieces_of(line.lower())))

    def likeness(line: str) -> float:
        """The share of the wanted text that the line has. Of equals, the shorter line wins."""
        return len(triples.intersection(_triples(line))) / (len(triples) or 1) - len(line) / 1e9

    best = max(heapq.nlargest(_SHORTLIST, lines, key=rough_likeness), key=likeness)
    if likeness(best) < _MIN_LIKENESS:
        return None
    return max(lines.index(best) - wanted.index(longest), 0)


def _triples(line: str) -> Iterator[tuple[str, str, str]]:
    line = line.strip().lower()
    return zip(line, line[1:], line[2:], strict=False)


def _clipped(line: str, wanted: str) -> str:
    if len(line) <= _MAX_LINE_CHARS:
        return line
    clues = (wanted[:80], wanted[:20], wanted[-20:], wanted[:8], "")
    at = next(found for clue in clues if (found := line.find(clue)) >= 0)
    start = max(at - _MAX_LINE_CHARS // 4, 0)
    end = start + _MAX_LINE_CHARS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))

"""What an edit changed, as a numbered diff for the screen and as a unified patch."""

from collections.abc import Iterator
from typing import NamedTuple

from pinfold.alignment import shared_lines
from pinfold.core.messages import Json
from pinfold.core.tool import printable
from pinfold.tools.editing.splices import Splice, apply_splices, split_lines
from pinfold.tools.truncation import MAX_LINES

CONTEXT = 4
# The details go into the session, which must not grow by copies of a huge file.
MAX_PATCH_CHARS = 2**20
_MAX_SHOWN_CHARS = 500


class _Row(NamedTuple):
    sign: str
    old: int
    new: int
    """Line numbers. A line that one version lacks has the number of that version's next line."""
    text: str


def describe_changes(path: str, text: str, splices: list[Splice]) -> Json:
    """`diff`, `firstChangedLine` and, unless it is huge, `patch`."""
    hunks = _hunks(list(_rows(text, splices)))
    old_lines = text.count("\n") + (not text.endswith("\n"))
    patch = f"--- {path}\n+++ {path}\n" + "".join(map(_unified, hunks))
    return {
        "diff": _numbered(hunks, old_lines),
        **({"patch": patch} if len(patch) <= MAX_PATCH_CHARS else {}),
        "firstChangedLine": next(row.new for row in hunks[0] if row.sign != " "),
    }


def _rows(text: str, splices: list[Splice]) -> Iterator[_Row]:
    """The lines that splices touch and those near them. The rest of the file is only counted."""
    old = new = 1
    position = 0
    for start, end, inside in [*_touched_lines(text, splices), (len(text), len(text), [])]:
        length, untouched = _ends_of(text[position:start])
        yield from (_Row(" ", old + n, new + n, line) for n, line in untouched)
        old, new = old + length, new + length
        before = split_lines(text[start:end])
        after = split_lines(apply_splices(text, inside, start, end))
        i = j = 0
        for next_i, next_j in [*shared_lines(before, after), (len(before), len(after))]:
            yield from (_Row("-", old + n, new + j, before[n]) for n in range(i, next_i))
            yield from (_Row("+", old + next_i, new + n, after[n]) for n in range(j, next_j))
            if next_i < len(before):
                yield _Row(" ", old + next_i, new + next_j, before[next_i])
            i, j = next_i + 1, next_j + 1
        old, new, position = old + len(before), new + len(after), end


def _touched_lines(text: str, splices: list[Splice]) -> list[tuple[int, int, list[Splice]]]:
    """Runs of whole lines, each with the splices in it."""
    runs: list[tuple[int, int, list[Splice]]] = []
    end = 0
    for splice in splices:
        if splice.start < end:
            start, _, inside = runs.pop()
        else:
            start, inside = text.rfind("\n", 0, splice.start) + 1, []
        inside.append(splice)
        if splice.end >= end:
            end = text.find("\n", splice.end) + 1 or len(text)
        runs.append((start, end, inside))
    return runs


def _ends_of(text: str) -> tuple[int, list[tuple[int, str]]]:
    """The number of lines, and the first and last few with their indexes."""
    length = text.count("\n") + (text[-1:] not in ("", "\n"))
    if length <= 2 * CONTEXT:
        return length, list(enumerate(split_lines(text)))
    head_end, tail_start = 0, len(text)
    for _ in range(CONTEXT):
        head_end = text.index("\n", head_end) + 1
        tail_start = text.rindex("\n", 0, tail_start - 1) + 1
    head, tail = split_lines(text[:head_end]), split_lines(text[tail_start:])
    return length, [*enumerate(head), *enumerate(tail, length - CONTEXT)]


def _hunks(rows: list[_Row]) -> list[list[_Row]]:
    """Each run of changes that lie close together, with its context."""
    runs: list[tuple[int, int]] = []
    for index, row in enumerate(rows):
        if row.sign != " ":
            last = rows[runs[-1][1]] if runs else None
            is_close = last and row.old - last.old - (last.sign == "-") <= 2 * CONTEXT
            runs.append((runs.pop()[0] if is_close else index, index))
    return [rows[max(first - CONTEXT, 0) : last + CONTEXT + 1] for first, last in runs]


def _unified(hunk: list[_Row]) -> str:
    old, new = sum(row.sign != "+" for row in hunk), sum(row.sign != "-" for row in hunk)
    # An empty range is named by the line before it.
    header = f"@@ -{hunk[0].old - (not old)},{old} +{hunk[0].new - (not new)},{new} @@\n"
    return header + "".join(
        row.sign
        + row.text
        + ("" if row.text.endswith("\n") else "\n\\ No newline at end of file\n")
        for row in hunk
    )


def _numbered(hunks: list[list[_Row]], old_lines: int) -> str:
    last = hunks[-1][-1]
    width = len(str(max(old_lines, old_lines + last.new - last.old + (last.sign == "+"))))
    gap = f" {'':{width}} ..."
    lines = [gap] if hunks[0][0].old > 1 else []
    for hunk in hunks:
        for sign, old, new, text in hunk:
            shown = text.rstrip("\r\n")
            shown = shown[:_MAX_SHOWN_CHARS] + "…" * (len(shown) > _MAX_SHOWN_CHARS)
            lines.append(f"{sign}{new if sign == '+' else old:{width}} {shown}")
        lines.append(gap)
    if last.old >= old_lines:
        lines.pop()
    return printable("\n".join(lines[:MAX_LINES] + [gap] * (len(lines) > MAX_LINES)))

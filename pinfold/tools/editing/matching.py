"""Decides which span of a file each edit means, and what goes in its place."""

from itertools import pairwise

from pinfold.alignment import shared_lines
from pinfold.core.tool import ToolError
from pinfold.tools.editing.nearest import nearest_match
from pinfold.tools.editing.occurrences import ABSENT, AMBIGUOUS, locate
from pinfold.tools.editing.splices import Splice, apply_splices
from pinfold.tools.editing.views import folded, with_plain_newlines

_BOM = "\ufeff"
_MAX_LISTED = 10

Span = tuple[int, int]


def plan_splices(text: str, edits: list[tuple[str, str]], path: str) -> list[Splice]:
    """The splices for these (old, new) texts, in the file's order, or a `ToolError`."""
    if not edits:
        raise ToolError("edits is empty. Give at least one {oldText, newText}.")
    lines = with_plain_newlines(text)
    has_crlf = len(lines.text) != len(text)
    olds, news = zip(*(_plain(old, new, has_crlf) for old, new in edits), strict=True)
    if "\r" in text and "\n" not in text:
        olds, news = (tuple(each.replace("\n", "\r") for each in side) for side in (olds, news))
    if "" in olds:
        raise ToolError(
            f"edits[{olds.index('')}].oldText is empty. To insert, replace a neighbouring line "
            "with itself and the new text; to fill a file, use write."
        )
    places = _places(lines.text, olds)
    failed = [number for number, place in enumerate(places) if isinstance(place, int)]
    if failed:
        raise _mismatch(lines.text, olds[failed[0]], places[failed[0]] == ABSENT, failed, path)

    numbered = []
    for number, place in enumerate(places):
        span = None if isinstance(place, int) else lines.source_span(*place)
        assert span, "a newline is one character, so no match can split it"
        new = _with_endings(text, span, news[number]) if has_crlf else news[number]
        numbered.append((Splice(*span, new), number))
    numbered.sort()
    for (first, one), (second, other) in pairwise(numbered):
        if first.end > second.start:
            raise ToolError(
                f"edits[{one}] and edits[{other}] overlap in {path}. Nothing was written. "
                "Merge them into one edit."
            )
    splices = [splice for splice, _ in numbered]
    if apply_splices(text, splices) == text:
        raise ToolError(f"No change: {path} would stay as it is. Is newText the same as oldText?")
    return splices


def _plain(old: str, new: str, has_crlf: bool) -> tuple[str, str]:
    """An edit without the BOM and CRs that it may have copied from the file, which keeps them."""
    if old.startswith(_BOM):
        old, new = old[1:], new.removeprefix(_BOM)
    if has_crlf and old.endswith("\r"):
        old, new = old[:-1], new.removesuffix("\r")
    return old.replace("\r\n", "\n"), new.replace("\r\n", "\n")


def _places(text: str, olds: tuple[str, ...]) -> list[Span | int]:
    """For each text its span, `ABSENT` or `AMBIGUOUS`."""
    view = folded(text)
    plain_olds = tuple(folded(old).text for old in olds)
    exact = locate(text, olds)
    loose = exact if (view.text, plain_olds) == (text, olds) else locate(view.text, plain_olds)
    places: list[Span | int] = []
    for old, plain, start, loose_start in zip(olds, plain_olds, exact, loose, strict=True):
        # Whoever typed straight quotes may have meant their curly twin; not the other way round.
        if start == AMBIGUOUS or (loose_start == AMBIGUOUS and (start == ABSENT or old == plain)):
            places.append(AMBIGUOUS)
        elif start != ABSENT:
            places.append((start, start + len(old)))
        elif loose_start != ABSENT:
            places.append(view.source_span(loose_start, loose_start + len(plain)) or ABSENT)
        else:
            places.append(ABSENT)
    return places


def _with_endings(text: str, span: Span, new: str) -> str:
    """Lines that stay keep their endings; others take that of the line they replace or follow."""
    *new_lines, last = new.split("\n")
    if not new_lines:
        return new
    old_lines = text[span[0] : span[1]].split("\n")[:-1]
    endings = ["\r\n" if line.endswith("\r") else "\n" for line in old_lines]
    if not endings:
        newline = text.find("\n", span[1])
        newline = text.rfind("\n") if newline < 0 else newline
        endings = ["\r\n" if text[newline - 1 : newline] == "\r" else "\n"]
    kept = {j: i for i, j in shared_lines([o.removesuffix("\r") for o in old_lines], new_lines)}
    parts, source = [], -1
    for number, line in enumerate(new_lines):
        source = kept.get(number, min(source + 1, len(endings) - 1))
        parts += [line, endings[source]]
    return "".join([*parts, last])


def _mismatch(text: str, old: str, is_absent: bool, failed: list[int], path: str) -> ToolError:
    subject = f"edits[{failed[0]}].oldText"
    others = ", ".join(f"edits[{number}]" for number in failed[1:_MAX_LISTED])
    outcome = "Nothing was written." + (f" Also absent or ambiguous: {others}." if others else "")
    if is_absent:
        return ToolError(f"{subject} was not found in {path}. {outcome} {nearest_match(text, old)}")
    # `count` misses occurrences that overlap.
    count = max(2, text.count(old), folded(text).text.count(folded(old).text))
    return ToolError(
        f"{subject} occurs {count} times in {path}. {outcome} "
        "Add neighbouring lines to make it unique."
    )

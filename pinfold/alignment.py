"""Which lines two versions share. `difflib` takes quadratic time; this takes n log n."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence

Pair = tuple[int, int]


def shared_lines(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """Index pairs of equal lines, in order: lines that each has once, and those around them."""
    pairs: list[Pair] = []
    i = j = 0
    for anchor in [*_anchors(old, new), None]:
        old_end, new_end = anchor or (len(old), len(new))
        while i < old_end and j < new_end and old[i] == new[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        run, room = 0, min(old_end - i, new_end - j)
        while run < room and old[old_end - run - 1] == new[new_end - run - 1]:
            run += 1
        pairs += [(old_end - back, new_end - back) for back in range(run, 0, -1)]
        if anchor:
            pairs.append(anchor)
        i, j = old_end + 1, new_end + 1
    return pairs


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """The longest run of unique lines that come in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    # Patience sorting: `run_ends[n]` is the earliest end of a run of n + 1 lines.
    run_ends: list[Pair] = []
    previous: dict[Pair, Pair | None] = {}
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            length = bisect_left(run_ends, j, key=lambda pair: pair[1])
            previous[i, j] = run_ends[length - 1] if length else None
            run_ends[length : length + 1] = [(i, j)]
    anchors = []
    pair = run_ends[-1] if run_ends else None
    while pair:
        anchors.append(pair)
        pair = previous[pair]
    return anchors[::-1]

"""Finds the one place of each of many texts."""

from collections.abc import Sequence

ABSENT, AMBIGUOUS = -1, -2
# What the automaton spends on a character, where `str.find`, with its pass per needle, spends 1.
_COST_TO_SCAN, _COST_TO_BUILD = 200, 2000


def locate(haystack: str, needles: Sequence[str]) -> list[int]:
    """For each needle, its start, `ABSENT` or `AMBIGUOUS`. Overlapping occurrences count."""
    one_pass = _COST_TO_SCAN * len(haystack) + _COST_TO_BUILD * sum(map(len, needles))
    if one_pass < len(needles) * len(haystack):
        return locate_in_one_pass(haystack, needles)
    starts = [haystack.find(needle) for needle in needles]
    return [
        AMBIGUOUS if start != ABSENT and haystack.find(needle, start + 1) != ABSENT else start
        for needle, start in zip(needles, starts, strict=True)
    ]


def locate_in_one_pass(haystack: str, needles: Sequence[str]) -> list[int]:
    """Aho-Corasick. A state is a prefix of a needle, and falls back to its longest such suffix."""
    moves, goals = _trie(needles)
    fallback = [0] * len(moves)
    shallowest_first = list(moves[0].values())
    for state in shallowest_first:
        for character, child in moves[state].items():
            suffix = fallback[state]
            while suffix and character not in moves[suffix]:
                suffix = fallback[suffix]
            fallback[child] = moves[suffix].get(character, 0)
            shallowest_first.append(child)

    ends = [ABSENT] * len(moves)
    state = 0
    for end, character in enumerate(haystack, 1):
        while state and character not in moves[state]:
            state = fallback[state]
        if state := moves[state].get(character, 0):
            ends[state] = end if ends[state] == ABSENT else AMBIGUOUS
    # Wherever a prefix ended, so did its suffixes.
    for state in reversed(shallowest_first):
        if ends[state] != ABSENT:
            suffix = fallback[state]
            ends[suffix] = ends[state] if ends[suffix] == ABSENT else AMBIGUOUS
    return [
        ends[goal] - len(needle) if ends[goal] > 0 else ends[goal]
        for needle, goal in zip(needles, goals, strict=True)
    ]


def _trie(needles: Sequence[str]) -> tuple[list[dict[str, int]], list[int]]:
    moves: list[dict[str, int]] = [{}]
    goals = []
    for needle in needles:
        state = 0
        for character in needle:
            state = moves[state].setdefault(character, len(moves))
            if state == len(moves):
                moves.append({})
        goals.append(state)
    return moves, goals

"""Ranks texts against a query, by Okapi BM25."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75


@lru_cache(maxsize=8192)
def _words(text: str) -> Counter[str]:
    """`listOpenIssues` and `list_open_issue` have the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower()
    return Counter(re.sub(r"(?<=...)(ies|e?s|e|y)$", "", w) for w in re.findall(r"[^\W_]+", spaced))


def ranked(query: str, texts: Sequence[str]) -> list[int]:
    """The places of the texts that share a word with the query, best first."""
    documents = [_words(text) for text in texts]
    lengths = [document.total() for document in documents]
    scores: dict[int, float] = {}
    mean_length = sum(lengths) / (len(lengths) or 1)
    for word in _words(query):
        holders = [place for place, document in enumerate(documents) if word in document]
        rarity = math.log(1 + (len(documents) - len(holders) + 0.5) / (len(holders) + 0.5))
        for place in holders:
            count = documents[place][word]
            size = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths[place] / mean_length
            gain = rarity * count * (_SATURATION + 1) / (count + _SATURATION * size)
            scores[place] = scores.get(place, 0) + gain
    return sorted(scores, key=lambda place: (-scores[place], place))

"""Where the values of a script's `store` and `load` live between scripts."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Store(Protocol):
    def load(self) -> Mapping[str, Any]:
        """The values as they are now."""

    def commit(self, written: dict[str, Any], deleted: Sequence[str]) -> None:
        """Keep what a successful script changed. Called before its result goes out."""


class MemoryStore:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def load(self) -> Mapping[str, Any]:
        return self._values

    def commit(self, written: dict[str, Any], deleted: Sequence[str]) -> None:
        for key in deleted:
            self._values.pop(key, None)
        self._values |= written

"""The data that crosses the boundary, in both directions."""

import itertools
import json
import re
from collections import deque
from typing import Any

from pinfold.codemode.types import JSON, MIB

# The kinds of message from the VM, as in guest/builtins.js.
CALL, TEXT, CONSOLE, IMAGE, STORE, RETURN, THROW = range(7)
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

ARGUMENT_CHARS = 64 * MIB
CHARS_IN_FLIGHT = 8 * MIB  # no call starts while the arguments of those in flight are this large
STORE_VALUE_CHARS = 256 * 1024
STORE_CHARS = MIB
STORE_WRITES_CHARS = 8 * STORE_CHARS  # escapes and deletions count here too
_ERROR_CHARS = 256 * 1024

# As Python objects, JSON can be twenty times the size of its text.
_MAX_VALUES = 2_000_000
_UP_TO_SEPARATOR = r'(?s)(?:"(?:[^"\\]++|\\.)*+"?|[^"\[{,]++)*+.?'

# A string this long goes beside the JSON, which spares escaping and parsing it. Looking for such
# strings must not cost more than that saves, so only so many values of a result are looked at.
_LARGE_STRING = 1024
_VALUES_SEARCHED = 256
_BATCH_CHARS = MIB


class ProtocolError(Exception):
    """The VM sent what the prelude never sends."""


def longest_messages(output_chars: int) -> list[int]:
    """By kind, how much of a message is worth reading: enough to see that it is over its limit."""
    limits = {CALL: ARGUMENT_CHARS, STORE: STORE_WRITES_CHARS, THROW: _ERROR_CHARS}
    return [limits.get(kind, output_chars) + 1 for kind in range(THROW + 1)]


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _refuse_type(value: object) -> None:
    raise TypeError(f"it holds a {type(value).__name__}")


# The json module's C parts, without wrappers that take longer than a small value does.
_make_encoder = json.encoder.c_make_encoder  # type: ignore[attr-defined]
_ENCODER_OPTIONS = (
    _refuse_type,
    json.encoder.encode_basestring_ascii,
    *(None, ":", ","),  # indent and separators
    *(False, False, False),  # sort_keys, skipkeys, allow_nan
)
_scan = json.JSONDecoder(parse_constant=_refuse_constant).scan_once  # type: ignore[attr-defined]


def to_json(value: JSON) -> str:
    """Compact JSON in ASCII, with lone surrogates escaped."""
    return "".join(_make_encoder({}, *_ENCODER_OPTIONS)(value, 0))


def from_json(text: str) -> JSON:
    """Parse JSON from the VM. Raises `ValueError` if it is too much for the host."""
    if len(text) > _MAX_VALUES and sum(map(text.count, "[{,")) > _MAX_VALUES:
        tokens = re.finditer(_UP_TO_SEPARATOR, text)
        if next(itertools.islice(tokens, _MAX_VALUES, None), None):
            raise ValueError(f"it holds over {_MAX_VALUES:,} values")
    try:
        return _scan(text, 0)[0]
    except StopIteration:
        raise ValueError("it is not JSON") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class Inbox:
    """Answers that wait to go into the VM, in the form that `receive` in guest/main.js reads."""

    def __init__(self) -> None:
        self.entries: deque[tuple[int, str, list[str]]] = deque()

    def put(self, call_id: int, ok: bool, value: JSON) -> None:
        """Raises `TypeError`, `ValueError` or `RecursionError` if `value` is not JSON."""
        flag = "true" if ok else "false"
        if not _may_hold_large_string(value):
            self.entries.append((call_id, f"[{call_id},{flag},{to_json(value)}]", []))
            return
        lifter = _Lifter()
        rest = to_json(lifter.lift(value, (2,)))
        paths = to_json(lifter.paths) if lifter.paths else "[]"
        self.entries.append((call_id, f"[{call_id},{flag},{rest},{paths}]", lifter.strings))

    def take_batch(self) -> tuple[str, list[str]]:
        """The oldest answers. A script can then drop large ones before the next arrive."""
        entries = self.entries
        if len(entries) == 1:
            _, text, beside = entries.popleft()
            return f"[{text}]", beside
        texts: list[str] = []
        strings: list[str] = []
        chars = 0
        while entries and chars < _BATCH_CHARS:
            _, text, beside = entries.popleft()
            texts.append(text)
            chars += len(text)
            if beside:
                strings += beside
                chars += sum(map(len, beside))
        return f"[{','.join(texts)}]", strings


def _may_hold_large_string(value: JSON) -> bool:
    kind = type(value)
    if kind is not dict:
        return kind is list or (kind is str and len(value) >= _LARGE_STRING)
    for item in value.values():
        kind = type(item)
        if kind is dict or kind is list or (kind is str and len(item) >= _LARGE_STRING):
            return True
    return False


class _Lifter:
    """Copies a value without its large strings, and notes where each belongs."""

    def __init__(self) -> None:
        self.strings: list[str] = []
        self.paths: list[tuple[str | int, ...]] = []
        self._budget = _VALUES_SEARCHED

    def lift(self, value: Any, path: tuple[str | int, ...]) -> JSON:
        kind = type(value)
        if kind is str and len(value) >= _LARGE_STRING:
            self.strings.append(value)
            self.paths.append(path)
            return ""
        if (kind is not list and kind is not dict) or len(value) > self._budget:
            return value
        self._budget -= len(value)
        if kind is list:
            return [self.lift(item, (*path, index)) for index, item in enumerate(value)]
        if not all(type(key) is str for key in value):  # JSON would spell the others differently
            return value
        return {key: self.lift(item, (*path, key)) for key, item in value.items()}

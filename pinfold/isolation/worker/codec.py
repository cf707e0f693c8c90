"""JSON, by the C half of the `json` package.

The other half imports `re` and `enum`, which would be a good part of the worker's memory and of its
start. The host has the package, and so gets its exceptions for what is not JSON.
"""

from __future__ import annotations

from _json import encode_basestring_ascii, make_encoder, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Reading:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


def _refuse(value: object) -> None:
    raise TypeError(f"{type(value).__name__} is not JSON")


_scan = make_scanner(_Reading)  # type: ignore[arg-type]
_pieces = make_encoder(None, _refuse, encode_basestring_ascii, None, ":", ",", False, False, True)


def encode(value: Any) -> bytes:
    return "".join(_pieces(value, 0)).encode()


def decode(data: bytes | bytearray) -> Any:
    """Raises `ValueError` unless `data` is one value and nothing else."""
    text = data.decode()
    try:
        value, end = _scan(text, 0)
    except StopIteration:
        raise ValueError("fields that are not JSON") from None
    if end != len(text):
        raise ValueError("more after the fields")
    return value

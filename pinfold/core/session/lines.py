"""One entry as one line of JSON."""

import json
from datetime import UTC, datetime

from pydantic_core import from_json

from pinfold.core.messages import Json

VERSION = 3
_to_text = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode


def encode(entry: Json) -> bytes:
    """A line of pure ASCII, so that no reader trips over U+2028 or a lone surrogate."""
    try:
        text = _to_text(entry)
    except ValueError:
        # NaN is not JSON, and Pi would drop the whole line for it.
        text = _to_text(json.loads(json.dumps(entry, default=str), parse_constant=lambda _: None))
    return f"{text}\n".encode()


def decode(line: bytes) -> Json | None:
    """The typed object on a line, or None if it holds anything else."""
    try:
        entry = _parse(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("type"), str) else None


def _parse(line: bytes) -> object:
    try:
        return from_json(line)
    except ValueError:
        # Over twice as slow, but it reads the lone surrogates that models and files do yield.
        return json.loads(line.decode("utf-8-sig", "replace"))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def milliseconds(timestamp: object) -> int:
    """An entry's timestamp as a message has it; 0 if it is unreadable."""
    try:
        return round(datetime.fromisoformat(str(timestamp)).timestamp() * 1000)
    except ValueError:
        return 0

"""The frames that host and worker exchange. Both ends use this file."""

from __future__ import annotations

import struct

from . import codec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The host asks; the worker answers once for each id.
REQUEST, REPLY, FAILURE = 1, 2, 3
# A byte stream, in either direction. The sender says DATA and END, the receiver ACK and STOP.
DATA, END, ACK, STOP = 4, 5, 6, 7
# The worker has no process left of the job with this number, or of an earlier one.
IDLE = 8

MAX_FIELDS = 64 * 2**20
MAX_PAYLOAD = 256 * 2**20
CHUNK = 256 * 2**10
# A sender stops at this many unacknowledged bytes, so that no stream can hold up the others.
WINDOW = 2**20
# What a finished command left in its pipe is sent at once, on top of the window.
MAX_LEFTOVER = 2**20

_HEADER = struct.Struct("!BIII")


def pack(kind: int, number: int, fields: Any = None, payload: bytes = b"") -> bytes:
    encoded = b"" if fields is None else codec.encode(fields)
    return b"".join((_HEADER.pack(kind, number, len(encoded), len(payload)), encoded, payload))


class FrameParser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, int, Any, bytes]]:
        """Yield each frame that `data` completes. Raises `ValueError` for what is no frame."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER.size:
            kind, number, fields_size, payload_size = _HEADER.unpack_from(buffer)
            if not REQUEST <= kind <= IDLE:
                raise ValueError(f"a frame of unknown kind {kind}")
            if fields_size > MAX_FIELDS or payload_size > MAX_PAYLOAD:
                raise ValueError("an oversized frame")
            fields_end = _HEADER.size + fields_size
            end = fields_end + payload_size
            if len(buffer) < end:
                return
            fields = codec.decode(buffer[_HEADER.size : fields_end]) if fields_size else None
            with memoryview(buffer) as view:
                payload = bytes(view[fields_end:end])
            del buffer[:end]
            yield kind, number, fields, payload

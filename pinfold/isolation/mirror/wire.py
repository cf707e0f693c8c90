"""What host and courier send each other: messages in JSON, and changes to files.

Both ends use this file. To the host, all that it reads is untrusted.
"""

import json
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

CHUNK = 256 * 2**10
MAX_PATH = 4096
GONE = 0
"""The mode of what was removed."""
KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)

_MAX_MESSAGE = 16 * 2**20
_SIZE, _CHANGE = struct.Struct("!i"), struct.Struct("!HHq")
_ZEROS = bytes(CHUNK)

Read = Callable[[int], bytes]
"""Gives exactly so many bytes, or raises."""
Write = Callable[[bytes], object]
Piece = bytes | int
"""A number stands for so many zeros."""


class Malformed(ConnectionError):
    """The other end sent what the protocol does not allow."""


class Change(NamedTuple):
    path: str
    """The name of a root, and the way down from it."""
    mode: int = GONE
    modified_ns: int = 0
    content: Iterable[Piece] = ()
    """A file's bytes or a link's target. It must be used up before the next change is read."""


def write_message(write: Write, message: Any) -> None:
    data = json.dumps(message).encode()
    write(_SIZE.pack(len(data)) + data)


def read_message(read: Read) -> Any:
    (size,) = _SIZE.unpack(read(_SIZE.size))
    if not 0 < size <= _MAX_MESSAGE:
        raise Malformed("an oversized message")
    try:
        return json.loads(read(size))
    except (ValueError, RecursionError):
        raise Malformed("a message that is not JSON") from None


def write_changes(write: Write, changes: Iterable[Change]) -> None:
    for change in changes:
        path = os.fsencode(change.path)
        write(_CHANGE.pack(len(path), change.mode, change.modified_ns) + path)
        for piece in change.content:
            if isinstance(piece, int):
                write(_SIZE.pack(-piece))
            else:
                write(_SIZE.pack(-CHUNK) if piece == _ZEROS else _SIZE.pack(len(piece)) + piece)
        write(_SIZE.pack(0))
    write(_CHANGE.pack(0, 0, 0))


def read_changes(read: Read) -> Iterator[Change]:
    while True:
        size, mode, modified_ns = _CHANGE.unpack(read(_CHANGE.size))
        if not size:
            return
        path = os.fsdecode(read(size))
        if size > MAX_PATH or "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise Malformed(f"the path {path[:200]!r}")
        if mode != GONE and stat.S_IFMT(mode) not in KINDS:
            raise Malformed("a device or a socket")
        content = _read_content(read)
        yield Change(path, mode, modified_ns, content)
        for _ in content:
            continue


def _read_content(read: Read) -> Iterator[Piece]:
    while size := _SIZE.unpack(read(_SIZE.size))[0]:
        if abs(size) > CHUNK:
            raise Malformed("an oversized piece of a file")
        yield read(size) if size > 0 else -size

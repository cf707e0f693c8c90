"""Keep compiled code between runs. It is run unchecked, so only the user may write to it."""

import contextlib
import os
import time
import zlib
from pathlib import Path

from pinfold.locations import cache_dir

_CHECKSUM_BYTES = 4
_KEEP_SECONDS = 30 * 24 * 3600


def read(key: str) -> bytes | None:
    """The entry, unless it is missing, damaged, or open to change by someone else."""
    try:
        with open(_folder() / key, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            checksum = file.read(_CHECKSUM_BYTES)
            data = file.read(max(status.st_size - _CHECKSUM_BYTES, 0))
    except OSError:
        return None
    return data if checksum == _checksum(data) else None


def write(key: str, data: bytes) -> None:
    """Save an entry atomically, if the folder allows. Without it, starts are just slower."""
    import tempfile

    folder = _folder()
    with contextlib.suppress(OSError):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(_checksum(data) + data)
        os.replace(draft.name, folder / key)
        for entry in folder.iterdir():  # what other versions, and interrupted writes, left
            if entry.stat().st_mtime < time.time() - _KEEP_SECONDS:
                entry.unlink()


def _folder() -> Path:
    return cache_dir() / "codemode"


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)

"""A session's bytes: in memory, or in a private, locked file that only grows."""

import fcntl
import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO
from weakref import WeakSet

from pinfold.core.session.errors import SessionError, SessionLocked

_BUFFER = 256 * 1024
_SAVE_ELSEWHERE = "Fix that, or use another folder (--session-dir) or none (--no-session)."


class MemoryLog:
    def __init__(self, lines: Iterable[bytes] = ()) -> None:
        self._buffer = io.BytesIO()
        self._buffer.writelines(lines)

    @property
    def size(self) -> int:
        return self._buffer.seek(0, os.SEEK_END)

    def lines(self) -> Iterator[bytes]:
        return io.BytesIO(self._buffer.getvalue())

    def read(self, offset: int, size: int) -> bytes:
        self._buffer.seek(offset)
        return self._buffer.read(size)

    def append(self, line: bytes) -> int:
        offset = self.size
        self._buffer.write(line)
        return offset

    def close(self) -> None:
        pass


class FileLog:
    def __init__(self, path: Path, file: io.FileIO) -> None:
        self._path = path
        self._file = file
        self._end: int | None = None
        """Where our last append ended."""

    @classmethod
    def open(cls, path: Path, *, read_only: bool) -> "FileLog":
        """Open an existing file; unless `read_only`, take its lock."""
        with _explained(f"Cannot open the session {path}", "Check the path and its permissions."):
            if not stat.S_ISREG(path.stat().st_mode):
                raise SessionError(f"{path} is not a regular file. Name a session's .jsonl file.")
            return cls(path, io.FileIO(path) if read_only else _open_locked(path))

    @classmethod
    def create(cls, path: Path, lines: Iterable[bytes], *, replace: bool = False) -> "FileLog":
        """Write a locked file that appears at `path` whole or not at all."""
        draft = path.with_name(f".{os.urandom(8).hex()}.draft")
        with _explained(f"Cannot save the session {path}"):
            for folder in reversed([f for f in path.parents if not f.is_dir()]):
                folder.mkdir(0o700, exist_ok=True)
            file = _open_locked(draft, os.O_CREAT | os.O_EXCL)
            try:
                with _buffered(file, "ab") as writer:
                    writer.writelines(lines)
                if replace:
                    os.fsync(file.fileno())
                else:
                    _claim(path)
                draft.replace(path)
            except BaseException:
                file.close()
                draft.unlink(missing_ok=True)
                raise
        return cls(path, file)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def lines(self) -> Iterator[bytes]:
        self._file.seek(0)
        with _buffered(self._file, "rb") as reader:
            yield from reader

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def append(self, line: bytes) -> int:
        """Hand `line` to the kernel and return its offset. A failure leaves the file as it was."""
        if self._file.closed or not self._file.writable():
            raise SessionError(f"The session {self._path} is not open for writing.")
        with _explained(f"Cannot save to the session {self._path}"):
            status = os.fstat(self._file.fileno())
            if not status.st_nlink:
                self._restore()
            if status.st_mode & 0o077:
                # Pi leaves its sessions readable to all.
                with suppress(OSError):
                    os.fchmod(self._file.fileno(), 0o600)
            size = status.st_size
            torn = size not in (0, self._end) and self.read(size - 1, 1) != b"\n"
            rest = memoryview(b"\n" + line if torn else line)
            try:
                while rest:
                    rest = rest[os.write(self._file.fileno(), rest) :]
            except OSError:
                with suppress(OSError):
                    self._file.truncate(size)
                raise
            self._end = self._file.tell()
        return self._end - len(line)

    def close(self) -> None:
        self._file.close()

    def _restore(self) -> None:
        """Put back a file that was deleted under us, or all that follows would go nowhere."""
        if self._path.exists():
            raise SessionError(f"Another program replaced {self._path}. Resume it to carry on.")
        restored = self.create(self._path, self.lines())
        self._file.close()
        self._file = restored._file


Log = MemoryLog | FileLog


@contextmanager
def _explained(action: str, advice: str = _SAVE_ELSEWHERE) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SessionError(f"{action}: {error.strerror or error}. {advice}") from error


def _buffered(file: io.FileIO, mode: str) -> IO[bytes]:
    return open(file.fileno(), mode, _BUFFER, closefd=False)


def _claim(path: Path) -> None:
    """Reserve a new name, which two agents given the same one cannot both do."""
    try:
        path.touch(0o600, exist_ok=False)
    except FileExistsError:
        raise SessionLocked(path) from None


def _open_locked(path: Path, flags: int = 0) -> io.FileIO:
    # The lock is on the file itself, so it leaves nothing behind and ends with its process.
    file = io.FileIO(os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600), "r+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have put a new file in its place since we opened it.
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise BlockingIOError
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            raise SessionLocked(path) from None
        raise
    _locked_files().add(file)
    return file


@cache
def _locked_files() -> WeakSet[io.FileIO]:
    """The files to close in a forked child, which would hold their locks after we are gone."""
    files = WeakSet[io.FileIO]()

    def close_all() -> None:
        for file in files:
            file.close()

    os.register_at_fork(after_in_child=close_all)
    return files

"""One end's folders: what changed in them since the last exchange, and taking the other's changes.

Both ends use this file. It follows no link.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.checkpoints.folders import FILE, open_beneath, open_despite_mode, open_root
from pinfold.isolation.mirror.wire import CHUNK, GONE, KINDS, MAX_PATH, Change

_DRAFT = ".pinfold-arriving"
# File times advance in steps. Two writes within one step may leave the same stamp.
_CLOCK_STEP = 0.02
# What a running command can do to a path between our look and our read.
_MOVED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


class Stamp(NamedTuple):
    mode: int
    size: int = 0
    inode: int = 0
    changed_ns: int = 0


State = dict[str, Stamp]
Skip = Callable[[str, int, str], bool]
"""Takes a path, the descriptor of its folder, and its name in that."""


class Trees:
    def __init__(self, roots: Mapping[str, Path], in_place: Collection[str] = ()) -> None:
        """The files `in_place` are mounted, and the mount would not show a replacement."""
        self.known: State = {}
        """How this end was when the other last had the same."""
        self._roots, self._in_place = roots, in_place

    def scan(self, roots: Iterable[str], skip: Skip, most: int) -> State:
        """Stops once it has found more than `most` paths."""
        found: State = {}
        folders = []

        def look(path: str, parent: int, name: str) -> None:
            status = os.lstat(name, dir_fd=parent)
            fits = len(os.fsencode(path)) <= MAX_PATH
            if fits and stat.S_IFMT(status.st_mode) in KINDS and not skip(path, parent, name):
                found[path] = _stamp(status)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path)

        with closing(_Cursor(self._roots, stat.S_IRUSR | stat.S_IXUSR)) as cursor:
            for root in roots:
                look(root, *cursor.place(root))
            while folders and len(found) <= most:
                folder = folders.pop()
                with _UnlessMoved():
                    parent = cursor.enter(folder)
                    for name in os.listdir(parent):
                        with _UnlessMoved():
                            look(f"{folder}/{name}", parent, name)
        return found

    def changes(self, now: State) -> Iterator[Change]:
        """What turns `known` into `now`. What can no longer be read is taken out of `now`."""
        kept = {p for p, old in self.known.items() if p in now and _is_same_kind(old, now[p])}
        yield from map(Change, sorted(self.known.keys() - kept, reverse=True))
        changed = sorted(path for path, stamp in now.items() if self.known.get(path) != stamp)
        if changed:
            time.sleep(_CLOCK_STEP)
        with closing(_Cursor(self._roots, stat.S_IRUSR | stat.S_IXUSR)) as cursor:
            for path in changed:
                stamp = now.pop(path)
                if path in kept:
                    now[path] = self.known[path]
                with _UnlessMoved():
                    for change in _read(cursor, path, stamp.mode):
                        now[path] = stamp
                        yield change

    def apply(self, changes: Iterable[Change]) -> None:
        with closing(_Cursor(self._roots, stat.S_IRWXU)) as cursor:
            for change in changes:
                if change.mode == GONE:
                    with _UnlessMoved():
                        _remove(*cursor.place(change.path))
                    self.known.pop(change.path, None)
                    continue
                parent, name = cursor.place(change.path)
                if stat.S_ISDIR(change.mode):
                    _make_folder(parent, name, change.mode)
                elif change.path in self._in_place:
                    os.chmod(name, 0o600, dir_fd=parent)
                    _fill(os.open(name, os.O_WRONLY | os.O_TRUNC, dir_fd=parent), change)
                else:
                    _replace(parent, name, change)
                self.known[change.path] = _stamp(os.lstat(name, dir_fd=parent))
        time.sleep(_CLOCK_STEP)


class _Cursor:
    """Holds the folders on one path open, since the next path mostly shares them."""

    def __init__(self, roots: Mapping[str, Path], needed: int) -> None:
        self._roots, self._needed = roots, needed
        self._open: list[tuple[str, int, ExitStack]] = []

    def place(self, path: str) -> tuple[int, str]:
        """A path's folder, and its name there."""
        folder, _, name = path.rpartition("/")
        if folder:
            return self.enter(folder), name
        self.close()
        self._push("", open_root(self._roots[name].parent))
        return self._open[0][1], self._roots[name].name

    def enter(self, folder: str) -> int:
        while len(self._open) > 1 and not f"{folder}/".startswith(f"{self._open[-1][0]}/"):
            self._open.pop()[2].close()
        if len(self._open) <= 1:
            root = folder.partition("/")[0]
            self._push(root, open_beneath(*self.place(root), self._needed))
        for name in folder[len(self._open[-1][0]) :].split("/")[1:]:
            above, parent, _ = self._open[-1]
            self._push(f"{above}/{name}", open_beneath(parent, name, self._needed))
        return self._open[-1][1]

    def close(self) -> None:
        while self._open:
            self._open.pop()[2].close()

    def _push(self, path: str, opening: AbstractContextManager[int]) -> None:
        held = ExitStack()
        self._open.append((path, held.enter_context(opening), held))


class _UnlessMoved:
    def __enter__(self) -> None:
        return

    def __exit__(self, kind: object, error: object, trace: object) -> bool:
        return isinstance(error, OSError) and error.errno in _MOVED


def _stamp(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return Stamp(status.st_mode)
    return Stamp(status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns)


def _is_same_kind(one: Stamp, other: Stamp) -> bool:
    return stat.S_IFMT(one.mode) == stat.S_IFMT(other.mode)


def _read(cursor: _Cursor, path: str, mode: int) -> Iterator[Change]:
    """One change, with its file open until the caller goes on; none if it is a file no more."""
    if stat.S_ISLNK(mode):
        parent, name = cursor.place(path)
        yield Change(path, mode, 0, [os.fsencode(os.readlink(name, dir_fd=parent))])
    elif stat.S_ISREG(mode):
        file, _ = open_despite_mode(*cursor.place(path), FILE)
        try:
            status = os.fstat(file)
            if stat.S_ISREG(status.st_mode):
                # Only as much as it has now: a log may grow for ever.
                pieces = (os.pread(file, CHUNK, at) for at in range(0, status.st_size, CHUNK))
                modified_ns = min(max(status.st_mtime_ns, 0), 2**63 - 1)
                yield Change(path, mode, modified_ns, filter(None, pieces))
        finally:
            os.close(file)
    else:
        yield Change(path, mode)


def _remove(parent: int, name: str) -> None:
    if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
        os.unlink(name, dir_fd=parent)
        return
    try:
        os.rmdir(name, dir_fd=parent)
    except OSError as error:
        # It stays for the sake of what is in it and does not travel.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _make_folder(parent: int, name: str, mode: int) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
    with open_beneath(parent, name, 0) as folder:
        os.chmod(folder, mode & 0o777)


def _replace(parent: int, name: str, change: Change) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_DRAFT, dir_fd=parent)
    if stat.S_ISREG(change.mode):
        _fill(os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), change)
    elif stat.S_ISLNK(change.mode):
        os.symlink(b"".join(map(bytes, change.content)), _DRAFT, dir_fd=parent)
    else:
        os.mkfifo(_DRAFT, change.mode & 0o777, dir_fd=parent)
    os.rename(_DRAFT, name, src_dir_fd=parent, dst_dir_fd=parent)


def _fill(descriptor: int, change: Change) -> None:
    with open(descriptor, "wb") as file:
        for piece in change.content:
            if isinstance(piece, int):
                file.seek(piece, os.SEEK_CUR)
            else:
                file.write(piece)
        file.truncate()
        # Without the setuid bits, which would lend the user's rights to whoever runs the file.
        os.chmod(descriptor, change.mode & 0o777)
        os.utime(descriptor, ns=(change.modified_ns, change.modified_ns))

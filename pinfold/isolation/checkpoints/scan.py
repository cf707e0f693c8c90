"""Turns folders into a snapshot. A file whose status has not changed is not read again."""

import errno
import marshal
import os
import stat
import threading
import time
from contextlib import suppress
from operator import attrgetter

from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.folders import FILE, open_beneath, open_despite_mode, open_root
from pinfold.isolation.checkpoints.scope import (
    CAN_BE_REBUILT,
    REBUILDABLE,
    TOO_LARGE,
    Scope,
    is_git_folder,
)
from pinfold.isolation.checkpoints.snapshot import Snapshot
from pinfold.isolation.checkpoints.store import CHUNK, Entry, Store, Tree, encode

MAX_DEPTH = 128
# Past this much new content, the rest is measured before more is copied.
_MEASURE_AFTER = 512 * 2**20
# A second change within one tick of the file system's clock leaves the same times on a file.
_TICK_NS, _COARSE_TICK_NS = 50 * 10**6, 3 * 10**9
# What opening gives for another user's file, or for one that was swapped for another kind.
_OUT_OF_REACH = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENOTDIR, errno.ENXIO, errno.EINVAL)

Stamp = tuple[int, int, int, int, int]
# Unlike the time of the last write, that of the last change cannot be set back.
_stamp = attrgetter("st_mode", "st_size", "st_ctime_ns", "st_mtime_ns", "st_ino")


def scan(
    store: Store, scope: Scope, place: str = "", stop: threading.Event | None = None
) -> Snapshot:
    """`place` names the cache of statuses: a copy has its own.

    A first snapshot that is past the limits is refused. A later one leaves out what does not
    fit, so that a run cannot prevent its own undoing.
    """
    return _Scanner(store, scope, place, stop or threading.Event()).snapshot()


class _Scanner:
    def __init__(self, store: Store, scope: Scope, place: str, stop: threading.Event) -> None:
        self._store, self._scope, self._place, self._stop = store, scope, place, stop
        self._left_out: dict[str, tuple[str, int]] = {}
        self._fixed_in: dict[str, list[str]] = {}
        for path in scope.fixed:
            folder, _, name = path.rpartition("/")
            self._fixed_in.setdefault(folder, []).append(name)
        query = "SELECT path, seen FROM folders WHERE place = ?"
        self._seen: dict[bytes, bytes] = dict(store.database.execute(query, (place,)))
        self._began = time.time_ns()
        self._files = self._bytes = self._copied = 0
        self._is_measured = False

    def snapshot(self) -> Snapshot:
        top: Tree = {}
        for name, root in self._scope.roots.items():
            with suppress(FileNotFoundError), open_root(root.parent) as parent:
                stamp = _stamp(os.lstat(root.name or "/", dir_fd=parent))
                if entry := self._record(parent, root.name or "/", name, stamp, False):
                    top[name] = entry
                elif name in self._left_out:
                    raise CheckpointError(f"{root} cannot be read. Check its owner and mode.")
        gone = [(self._place, path) for path in self._seen]
        self._store.database.executemany("DELETE FROM folders WHERE place = ? AND path = ?", gone)
        return Snapshot(self._store.put_tree(top), self._left_out)

    def _record(
        self, parent: int, name: str, path: str, stamp: Stamp, in_git: bool
    ) -> Entry | None:
        mode = stamp[0]
        try:
            if stat.S_ISREG(mode):
                return self._file(parent, name, path, stamp)
            if stat.S_ISDIR(mode) and path.count("/") < MAX_DEPTH:
                with open_beneath(parent, name, stat.S_IRUSR | stat.S_IXUSR) as folder:
                    return Entry(mode, self._folder(folder, name, path, in_git))
            if stat.S_ISLNK(mode):
                return Entry(stat.S_IFLNK, os.fsencode(os.readlink(name, dir_fd=parent)))
            if stat.S_ISFIFO(mode):
                return Entry(mode, b"")
            self._left_out[path] = ("too deep" if stat.S_ISDIR(mode) else "socket or device"), 0
        except FileNotFoundError:
            pass
        except OSError as error:
            if error.errno not in _OUT_OF_REACH:
                raise
            self._left_out[path] = "unreadable", 0
        return None

    def _folder(self, folder: int, name: str, path: str, in_git: bool) -> bytes:
        stamps, in_git = self._covered(folder, name, path, in_git)
        subfolders = {
            inner: self._record(folder, inner, f"{path}/{inner}", stamps.pop(inner), in_git)
            for inner in [inner for inner, stamp in stamps.items() if stat.S_ISDIR(stamp[0])]
        }
        tree = {inner: entry for inner, entry in subfolders.items() if entry}
        key = os.fsencode(path)
        seen = self._seen.pop(key, None)
        unseen: tuple[dict[str, Stamp | None], Tree, bytes] = {}, {}, b""
        old_stamps, old_subfolders, digest = marshal.loads(seen) if seen else unseen
        if seen and old_stamps == stamps and old_subfolders == tree:
            return bytes(digest)

        plain_subfolders = {inner: tuple(entry) for inner, entry in tree.items()}
        old = self._store.tree(Entry(stat.S_IFDIR, digest)) if seen else {}
        settled: dict[str, Stamp | None] = {}
        for inner, stamp in stamps.items():
            if old_stamps.get(inner) == stamp:
                tree[inner], settled[inner] = old[inner], stamp
            elif entry := self._record(folder, inner, f"{path}/{inner}", stamp, in_git):
                tick = _TICK_NS if stamp[2] % 10**9 else _COARSE_TICK_NS
                tree[inner] = entry
                settled[inner] = stamp if stamp[2] < self._began - tick else None
        digest = self._store.put_tree(tree)
        row = (self._place, key, encode((settled, plain_subfolders, digest)))
        self._store.database.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", row)
        return digest

    def _covered(
        self, folder: int, name: str, path: str, in_git: bool
    ) -> tuple[dict[str, Stamp], bool]:
        """The status of each entry that is not left out, and whether they are git's own."""
        if self._stop.is_set():
            raise InterruptedError("Nobody waits for this checkpoint any more")
        stamps: dict[str, Stamp] = {}
        for inner in os.listdir(folder):
            try:
                stamps[inner] = _stamp(os.lstat(inner, dir_fd=folder))
            except FileNotFoundError:
                continue
        scope, limits = self._scope, self._scope.limits
        in_git = in_git or is_git_folder(name, stamps)
        out = {inner: scope.fixed[f"{path}/{inner}"] for inner in self._fixed_in.get(path, ())}
        if not in_git:
            for inner in REBUILDABLE.keys() & stamps.keys() - out.keys():
                if stat.S_ISDIR(stamps[inner][0]) and scope.is_rebuildable(
                    folder, f"{path}/{inner}"
                ):
                    out[inner] = CAN_BE_REBUILT
            for inner in [inner for inner, stamp in stamps.items() if stamp[1] > limits.file_bytes]:
                if stat.S_ISREG(stamps[inner][0]) and not scope.was_covered(f"{path}/{inner}"):
                    out.setdefault(inner, TOO_LARGE)
        for inner, why in out.items():
            if stamp := stamps.pop(inner, None):
                self._left_out[f"{path}/{inner}"] = why, stamp[3] if why == TOO_LARGE else 0
        self._files += len(stamps)
        if scope.is_first:
            self._bytes += sum([stamp[1] for stamp in stamps.values()])
            self._check_size()
        return stamps, in_git

    def _file(self, parent: int, name: str, path: str, stamp: Stamp) -> Entry | None:
        if self._copied + stamp[1] > self._scope.limits.workspace_bytes:
            self._left_out[path] = TOO_LARGE, stamp[3]
            return None
        self._copied += stamp[1]
        if self._scope.is_first and not self._is_measured and self._copied > _MEASURE_AFTER:
            self._is_measured = True
            _Measurer(self._store, self._scope, self._place, self._stop).measure()
        try:
            file = os.open(name, FILE, dir_fd=parent)
        except PermissionError:
            file, _ = open_despite_mode(parent, name, FILE)
        try:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "It is no longer a regular file")
            content = b""
            # A file that is still growing is taken as it was when it was opened.
            for at in range(0, status.st_size, CHUNK):
                content += self._store.put(_read(file, min(CHUNK, status.st_size - at)))
            return Entry(stamp[0], content)
        finally:
            os.close(file)

    def _check_size(self) -> None:
        limits = self._scope.limits
        if self._files > limits.workspace_files or self._bytes > limits.workspace_bytes:
            raise CheckpointError(
                f"The workspace has over {limits.workspace_files:,} files or "
                f"{limits.workspace_bytes / 2**30:g} GiB, which is too much to record. Work in a "
                "smaller folder, raise checkpoints.maxWorkspaceGb in settings.json, or set "
                "checkpoints.enabled to false there and go without undo."
            )


class _Measurer(_Scanner):
    """Reads no file, so a workspace that is too large is refused before it fills the disk."""

    def measure(self) -> None:
        for name, root in self._scope.roots.items():
            with open_root(root.parent) as parent:
                self._record(parent, root.name or "/", name, (stat.S_IFDIR, 0, 0, 0, 0), False)

    def _folder(self, folder: int, name: str, path: str, in_git: bool) -> bytes:
        stamps, in_git = self._covered(folder, name, path, in_git)
        for inner, stamp in stamps.items():
            if stat.S_ISDIR(stamp[0]):
                self._record(folder, inner, f"{path}/{inner}", stamp, in_git)
        return b""


def _read(file: int, size: int) -> bytes:
    data = os.read(file, size)
    while len(data) < size and (more := os.read(file, size - len(data))):
        data += more
    return data

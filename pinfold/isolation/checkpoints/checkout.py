"""Makes the folders on disk go from one snapshot to another.

A file is replaced in one step, never rewritten, so a kill leaves it old or new and other hard
links to it stay as they are. Only what the first snapshot holds is removed.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.folders import FILE, open_beneath, open_root
from pinfold.isolation.checkpoints.scope import Roots
from pinfold.isolation.checkpoints.snapshot import Snapshot, shown
from pinfold.isolation.checkpoints.store import Entry, Store, is_file, is_folder, pieces

DRAFT = ".pinfold-restoring"
"""The name of a file until it is whole."""

Dates = Callable[[str], tuple[int, int] | None]


def checkout(
    store: Store,
    roots: Roots,
    old: Snapshot,
    new: Snapshot,
    *,
    unchanged_since_ns: int = 0,
    dates: Dates = lambda path: None,
) -> None:
    """Stops at a file that was changed after `unchanged_since_ns`, and so may not be in `old`."""
    writer = _Writer(store, unchanged_since_ns, dates)
    olds, news = store.tree(old.entry), store.tree(new.entry)
    for name, root in sorted(roots.items()):
        if name in news and olds.get(name) != news[name]:
            root.parent.mkdir(parents=True, exist_ok=True)
            with open_root(root.parent) as parent:
                writer.replace(parent, root.name, name, olds.get(name), news[name])


class _Writer:
    def __init__(self, store: Store, unchanged_since_ns: int, dates: Dates) -> None:
        self._store, self._since, self._dates = store, unchanged_since_ns, dates

    def replace(
        self, parent: int, name: str, path: str, old: Entry | None, new: Entry | None
    ) -> None:
        try:
            if is_folder(old) and not is_folder(new):
                self._fill(parent, name, path, old, None)
                _remove_folder(parent, name, must=new is not None)
                old = None
            if not is_folder(old):
                self._require_unchanged(parent, name, old)
                if old and (new is None or is_folder(new)):
                    os.unlink(name, dir_fd=parent)
                if new:
                    self._create(parent, name, path, new)
            if new and is_folder(new):
                self._fill(parent, name, path, old, new)
        except CheckpointError:
            raise
        except OSError as error:
            raise CheckpointError(f"Cannot write {shown(path)}: {error.strerror}.") from error

    def _fill(
        self, parent: int, name: str, path: str, old: Entry | None, new: Entry | None
    ) -> None:
        olds, news = self._store.tree(old), self._store.tree(new)
        differing = [n for n in olds.keys() | news.keys() if olds.get(n) != news.get(n)]
        with open_beneath(parent, name, stat.S_IRWXU) as folder:
            for inner in sorted(differing, key=lambda n: _turn(n, n in news)):
                self.replace(folder, inner, f"{path}/{inner}", olds.get(inner), news.get(inner))
        if new and not (old and old.mode == new.mode):
            with open_beneath(parent, name, 0) as folder:
                os.chmod(folder, stat.S_IMODE(new.mode))

    def _require_unchanged(self, parent: int, name: str, old: Entry | None) -> None:
        if not self._since:
            return
        with suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=parent)
            # Not the time of the last change, which our own unlinking of a hard link moves.
            is_newer = self._since < status.st_mtime_ns <= status.st_ctime_ns
            if old is None or is_newer:
                raise OSError(errno.EBUSY, "Something else has just changed it")

    def _create(self, parent: int, name: str, path: str, new: Entry) -> None:
        mode = stat.S_IMODE(new.mode)
        if is_folder(new):
            os.mkdir(name, 0o700, dir_fd=parent)
            with open_beneath(parent, name, 0) as folder:
                _adopt_owner(folder, parent)
            return
        if is_file(new):
            file = os.open(DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            with open(file, "wb") as stream:
                stream.writelines(map(self._store.get, pieces(new.content)))
                stream.flush()
                _adopt_owner(file, parent)
                os.chmod(file, mode)
                if dates := self._dates(path):
                    os.utime(file, ns=dates)
        elif stat.S_ISLNK(new.mode):
            os.symlink(new.content, DRAFT, dir_fd=parent)
        else:
            os.mkfifo(DRAFT, 0o600, dir_fd=parent)
            with open(os.open(DRAFT, FILE, dir_fd=parent), "rb") as pipe:
                os.chmod(pipe.fileno(), mode)
        os.rename(DRAFT, name, src_dir_fd=parent, dst_dir_fd=parent)


def _turn(name: str, is_wanted: bool) -> tuple[int, str]:
    """Git's objects come before what refers to them. Removals come next, for file systems on
    which `Readme` and `README` are one name.
    """
    return 0 if name == DRAFT else 1 if name == "objects" and is_wanted else 2 + is_wanted, name


def _remove_folder(parent: int, name: str, *, must: bool) -> None:
    try:
        os.rmdir(name, dir_fd=parent)
    except OSError as error:
        if must or error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _adopt_owner(file: int, parent: int) -> None:
    """Root, in a CI job for one, must not leave its own files in another user's folder."""
    if os.geteuid() == 0 and (status := os.fstat(parent)).st_uid:
        with suppress(OSError):
            os.chown(file, status.st_uid, status.st_gid)

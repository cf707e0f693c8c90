"""File operations, on real paths that the guard has passed."""

from __future__ import annotations

import errno
import os
import stat

from .wire import MAX_PAYLOAD


def read(path: str, offset: int, size: int | None) -> bytes:
    with open(path, "rb", opener=_without_waiting) as file:
        status = os.fstat(file.fileno())
        _require_regular(status)
        if offset:
            file.seek(offset)
        available = max(0, status.st_size - offset)
        if min(available, available if size is None else size) > MAX_PAYLOAD:
            limit = MAX_PAYLOAD // 2**20
            raise OSError(errno.EFBIG, f"Larger than the {limit} MiB that one read can return")
        # Files under /proc have content but no size.
        wanted = available if status.st_size else 2**24
        return file.read(wanted if size is None else min(size, wanted))


def append(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab", opener=_without_waiting) as file:
        _require_regular(os.fstat(file.fileno()))
        file.write(data)


def write(path: str, data: bytes) -> None:
    """Give the file this content, or fail and leave it as it was.

    The file is replaced, not rewritten, so other hard links to it keep the old content. Package
    managers link a project's dependencies to a shared store, which an edit must not reach.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _replace(path, data, None)
        return
    _require_regular(old)
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        _replace(path, data, old)
    except OSError as error:
        # A mounted file, another user's file, or one in a folder that we cannot write to.
        if error.errno not in (errno.EBUSY, errno.EPERM, errno.EACCES, errno.EROFS, errno.EINVAL):
            raise
        _overwrite(path, data)


def describe(path: str) -> dict[str, object]:
    status = os.stat(path)
    return {"kind": _kind(status.st_mode), "size": status.st_size, "mode": status.st_mode & 0o7777}


def list_folder(path: str) -> list[str]:
    """Names, with a slash after each folder or link to one."""
    with os.scandir(path) as entries:
        return [entry.name + "/" * _is_folder(entry) for entry in entries]


def empty_folders(root: str, parents: list[str]) -> list[str]:
    """The folders in `parents` that have only folders beneath them, and those. All are relative."""
    return [
        name
        for parent in parents
        for child in _subfolders(root, parent)
        for name in _tree_if_empty(root, child)
    ]


def _subfolders(root: str, folder: str) -> list[str]:
    try:
        with os.scandir(os.path.join(root, folder)) as entries:
            return [
                os.path.join(folder, e.name) for e in entries if e.is_dir(follow_symlinks=False)
            ]
    except OSError:
        return []


def _tree_if_empty(root: str, folder: str) -> list[str]:
    tree = [folder]
    try:
        for name in tree:
            with os.scandir(os.path.join(root, name)) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        return []
                    tree.append(os.path.join(name, entry.name))
    except OSError:
        return []
    return tree


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _replace(path: str, data: bytes, old: os.stat_result | None) -> None:
    draft = os.path.join(os.path.dirname(path), f".pinfold-{os.urandom(6).hex()}")
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                new = os.fstat(fd)
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.fchown(fd, old.st_uid, old.st_gid)
                os.fchmod(fd, stat.S_IMODE(old.st_mode))
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def _overwrite(path: str, data: bytes) -> None:
    def fill(content: bytes) -> None:
        # Cutting the file last keeps the old content's blocks, so a full disk can take it back.
        with open(path, "r+b") as file:
            file.write(content)
            file.truncate()

    previous = read(path, 0, None)
    try:
        fill(data)
    except OSError:
        fill(previous)
        raise


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise stop the whole worker."""
    return os.open(path, flags | os.O_NONBLOCK, 0o666)


def _kind(mode: int) -> str:
    return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "other"


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file, but a device, pipe or socket")

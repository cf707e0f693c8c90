"""The places that skills, templates, themes and packages are read from.

Paths are strings here: with a hundred skills, making `Path`s would be most of the work.
"""

import errno
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pinfold.harness.resources import Resources
from pinfold.isolation.hostfiles import read_inside
from pinfold.isolation.paths import follow

MAX_BYTES = 1 << 20


class Node(NamedTuple):
    path: str
    real: str
    is_folder: bool


class Tree(Protocol):
    """Each method raises `OSError`, whose `strerror` says why something cannot be had."""

    def node(self, path: str) -> Node: ...

    def names(self, folder: Node) -> Collection[str]: ...

    def child(self, folder: Node, name: str) -> Node: ...

    def read(self, file: Node) -> bytes: ...


def holds(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies beneath it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def exposed(workspace: Path) -> list[str]:
    """The workspace, unless it holds home: no sandbox runs there, so none has written there."""
    return [] if Path.home().resolve().is_relative_to(workspace) else [str(workspace)]


class Disk:
    """Follows the user's links, but none out of a `writable` folder, or out of the `boundary`."""

    def __init__(self, writable: Sequence[str], boundary: str = "/", owner: str = "") -> None:
        self._writable, self._boundary, self._owner = writable, boundary, owner
        self._listed: dict[str, dict[str, os.DirEntry[str]]] = {}

    def within(self, boundary: str, owner: str) -> "Disk":
        """The part beneath a real folder, which messages call `owner`."""
        return Disk(self._writable, boundary, owner)

    def node(self, path: str) -> Node:
        route = follow(path)
        real = str(route.real)
        if not holds(self._boundary, real):
            raise OSError(errno.EACCES, f"It leads out of {self._owner}")
        for folder in self._writable:
            if not holds(folder, real) and any(holds(folder, str(each)) for each in route.links):
                raise OSError(errno.EACCES, f"It is a link that leads out of {folder}")
        is_folder = os.path.isdir(real)
        if not (is_folder or os.path.isfile(real)):
            fault = "is not a regular file" if os.path.exists(real) else "does not exist"
            raise OSError(errno.ENOENT, f"It {fault}")
        return Node(path, real, is_folder)

    def names(self, folder: Node) -> Collection[str]:
        with os.scandir(folder.real) as entries:
            listed = self._listed[folder.real] = {entry.name: entry for entry in entries}
        return listed

    def child(self, folder: Node, name: str) -> Node:
        path, entry = f"{folder.path}/{name}", self._listed[folder.real][name]
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder or entry.is_file(follow_symlinks=False):
            return Node(path, entry.path, is_folder)
        return self.node(path)

    def read(self, file: Node) -> bytes:
        for folder in self._writable:
            if holds(folder, file.real):  # A sandbox may be changing it at this moment.
                return read_inside(Path(folder), Path(file.real), MAX_BYTES)
        with open(file.real, "rb", 0) as opened:
            _check_size(os.fstat(opened.fileno()).st_size)
            return opened.read()


class Snapshot:
    """A project's files, as they were when its trust was decided."""

    def __init__(self, resources: Resources) -> None:
        self._files = {str(path): content for path, content in resources.files.items()}
        self._unread = {str(path): reason for path, reason in resources.unread.items()}
        self._folders: dict[str, set[str]] = {}
        for path in (*self._files, *self._unread):
            while path != "/":
                path, name = os.path.split(path)
                is_known = path in self._folders
                self._folders.setdefault(path, set()).add(name)
                if is_known:
                    break

    def __contains__(self, path: str) -> bool:
        return path in self._folders or path in self._files or path in self._unread

    def node(self, path: str) -> Node:
        return self._node(path, os.path.realpath(path))

    def names(self, folder: Node) -> Collection[str]:
        return self._folders[folder.path]

    def child(self, folder: Node, name: str) -> Node:
        place = f"{folder.real}/{name}"
        real = os.path.realpath(place) if os.path.islink(place) else place
        return self._node(f"{folder.path}/{name}", real)

    def read(self, file: Node) -> bytes:
        _check_size(len(self._files[file.path]))
        return self._files[file.path]

    def _node(self, path: str, real: str) -> Node:
        if path in self._unread or path not in self:
            raise OSError(errno.EACCES, self._unread.get(path, "It does not exist"))
        return Node(path, real, path in self._folders)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OSError(errno.EFBIG, f"It is larger than {MAX_BYTES:,} bytes")

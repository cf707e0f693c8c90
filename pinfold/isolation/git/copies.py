"""Remembers a control file, and puts it back. No link is followed, even one swapped in midway."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pinfold.isolation.git.reading import MAX_TEXT
from pinfold.isolation.hostfiles import read_inside


class Copy(NamedTuple):
    kind: Literal["file", "link", "folder", "unreadable"]
    content: bytes = b""
    """Of a link, its target."""
    mode: int = 0


def copy_of(path: Path) -> Copy | None:
    try:
        mode = os.lstat(path).st_mode
    except OSError:
        return None
    with suppress(OSError):
        if stat.S_ISLNK(mode):
            return Copy("link", os.readlink(os.fsencode(path)))
        if stat.S_ISDIR(mode):
            return Copy("folder")
        return Copy("file", read_inside(path.parent, path, MAX_TEXT), stat.S_IMODE(mode))
    return Copy("unreadable")


def set_aside(path: Path, replacement: Copy | None) -> Path | None:
    """Rename what is at `path` to a name that git does not read, and return that, if any."""
    aside = path.with_name(f"set-aside-{os.urandom(3).hex()}-{path.name[:200]}")
    folder = _open_folder(path.parent)
    try:
        if not os.fstat(folder).st_mode & stat.S_IWUSR:
            os.chmod(folder, stat.S_IMODE(os.fstat(folder).st_mode) | stat.S_IRWXU)
        with suppress(FileNotFoundError):
            os.rename(path.name, aside.name, src_dir_fd=folder, dst_dir_fd=folder)
        if replacement and replacement.kind == "link":
            os.symlink(replacement.content, path.name, dir_fd=folder)
        elif replacement and replacement.kind == "file":
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(path.name, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(replacement.content)
                os.chmod(file.fileno(), replacement.mode)
    finally:
        os.close(folder)
    return aside if os.path.lexists(aside) else None


def make_listable(folder: Path) -> None:
    """Git finds a file in a folder that cannot be listed, and we would not."""
    with suppress(OSError):
        mode = os.lstat(folder).st_mode
        if stat.S_ISDIR(mode) and not mode & stat.S_IRUSR:
            os.chmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)


def _open_folder(path: Path) -> int:
    passing = getattr(os, "O_PATH", os.O_RDONLY)
    folder = os.open("/", passing)
    for depth, name in enumerate(path.parts[1:], 2):
        mode, outer = os.O_RDONLY if depth == len(path.parts) else passing, folder
        try:
            folder = os.open(name, mode | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
        finally:
            os.close(outer)
    return folder

"""Opens files by descriptor, so that no link is followed, even one that is swapped in midway."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, opening a named pipe would wait for ever.
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def open_root(path: Path) -> Iterator[int]:
    """A descriptor to pass as `dir_fd`, for a folder whose absolute path has no link in it."""
    folder = os.open("/", _PASSING)
    try:
        for name in path.parts[1:]:
            folder, outer = os.open(name, _PASSING, dir_fd=folder), folder
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


@contextmanager
def open_beneath(parent: int, name: str, needed: int) -> Iterator[int]:
    """Open a folder. If its mode lacks the owner's `needed` bits, they are lent for the block."""
    with ExitStack() as stack:
        folder, mode = open_despite_mode(parent, name, FOLDER)
        stack.callback(os.close, folder)
        if mode & needed != needed and os.fstat(folder).st_uid == os.geteuid():
            os.chmod(folder, mode | needed)
            stack.callback(os.chmod, folder, mode)
        yield folder


def open_despite_mode(parent: int, name: str, flags: int) -> tuple[int, int]:
    """Open something of ours for reading, even after a `chmod 000`. Gives its permissions too."""
    try:
        opened = os.open(name, flags, dir_fd=parent)
    except PermissionError as denial:
        mode = stat.S_IMODE(os.lstat(name, dir_fd=parent).st_mode)
        try:
            os.chmod(name, mode | stat.S_IRUSR, dir_fd=parent, follow_symlinks=False)
        except (OSError, ValueError, NotImplementedError):
            raise denial from None
        try:
            return os.open(name, flags, dir_fd=parent), mode
        finally:
            os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
    return opened, stat.S_IMODE(os.fstat(opened).st_mode)

"""How the host reads a workspace's files, which a sandbox may have prepared for it."""

import errno
import os
import stat
from pathlib import Path


def read_inside(root: Path, path: Path, limit: int) -> bytes:
    """A regular file of at most `limit` bytes that really lies beneath the real folder `root`.

    Links that stay inside are followed. Raises `PermissionError` for one that leads out, even
    if it is put in place while we look.
    """
    depth = len(root.parts)
    if path.parts[:depth] == root.parts and ".." not in path.parts:
        # Most paths hold no link, and resolving one takes longer than reading the file.
        try:
            return _read_without_links(root, path.parts[depth:], limit, path)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
    real_path = Path(os.path.realpath(path))
    if not real_path.is_relative_to(root):
        raise PermissionError(errno.EACCES, "It is a link out of the workspace", str(path))
    return _read_without_links(root, real_path.parts[depth:], limit, path)


def _read_without_links(root: Path, names: tuple[str, ...], limit: int, path: Path) -> bytes:
    fd = os.open(root, os.O_RDONLY)
    try:
        for name in names:
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            inner = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
            os.close(fd)
            fd = inner
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "It is not a regular file")
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"It is larger than {limit:,} bytes")
        with open(fd, "rb", closefd=False) as file:
            return file.read(status.st_size)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(fd)

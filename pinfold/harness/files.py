"""Reads a file for the prompt or the user, wherever it lies, without falling for a planted link."""

import errno
import os
from pathlib import Path

from pinfold.isolation import Plan
from pinfold.isolation.hostfiles import read_inside

_MAX_LINKS = 40


def read_bytes(path: Path, workspace: Path, limit: int, *, pipes: bool = False) -> bytes:
    """A regular file of up to `limit` bytes. No link in the workspace is followed out of it.

    With `pipes`, a path outside the workspace may be a pipe too, as the shell's `<(...)` is.
    Raises `OSError`, whose `strerror` gives the cause.
    """
    real = _resolve(path.absolute(), workspace)
    if real.is_relative_to(workspace):
        return read_inside(workspace, real, limit)
    if not (pipes and path.is_fifo()):
        return read_inside(real.parent, real, limit)
    with path.open("rb") as pipe:
        content = pipe.read(limit + 1)
    if len(content) > limit:
        raise OSError(errno.EFBIG, f"It is larger than {limit:,} bytes", str(path))
    return content


def read_text(path: Path, workspace: Path, limit: int, *, pipes: bool = False) -> str:
    """`read_bytes`, then `decode`."""
    return decode(read_bytes(path, workspace, limit, pipes=pipes))


def decode(content: bytes) -> str:
    """UTF-8 text, the same with or without a BOM and CRLF. Raises `OSError` for other bytes."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise OSError(errno.EILSEQ, f"Line {line} is not UTF-8. Save it as UTF-8") from None


def refuse_hidden(path: Path, plan: Plan) -> None:
    """Raise `OSError` if the policy hides the file, which must then not reach the model either."""
    real = Path(os.path.realpath(path))
    rules = (plan.paths[place] for place in (real, *real.parents) if place in plan.paths)
    if next(rules, None) == "hide":
        raise OSError(errno.EACCES, "The policy hides it (see --hide)", str(path))


def _resolve(path: Path, workspace: Path) -> Path:
    """As `realpath`, but link by link, since one of the user's own may lead to a planted one."""
    real, steps = Path("/"), list(reversed(path.parts))
    links, through_workspace = 0, False
    while steps:
        step = steps.pop()
        if step == "..":
            real = real.parent
        elif not (real / step).is_symlink():
            real /= step
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
        else:
            through_workspace |= real.is_relative_to(workspace)
            steps += reversed((real / step).readlink().parts)
    if through_workspace and not real.is_relative_to(workspace):
        raise OSError(errno.EACCES, "It is a link that leads out of the workspace", str(path))
    return real

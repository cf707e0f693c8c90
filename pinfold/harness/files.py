"""Reads a file for the prompt or the user, wherever it lies, without falling for a planted link."""

import errno
from pathlib import Path

from pinfold.isolation import Plan
from pinfold.isolation.hostfiles import read_inside
from pinfold.isolation.paths import access_to, follow, is_within


def read_bytes(path: Path, workspace: Path, limit: int, *, pipes: bool = False) -> bytes:
    """A regular file of up to `limit` bytes. No link in the workspace is followed out of it.

    With `pipes`, a path outside the workspace may be a pipe too, as the shell's `<(...)` is.
    Raises `OSError`, whose `strerror` gives the cause.
    """
    real, links = follow(path.absolute())
    if is_within(real, workspace):
        return read_inside(workspace, real, limit)
    # Even a link of the user's own, outside, may lead through a planted one.
    if any(is_within(link, workspace) for link in links):
        raise OSError(errno.EACCES, "It is a link that leads out of the workspace", str(path))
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
    if access_to(plan.paths, follow(path.absolute()).real) == "hide":
        raise OSError(errno.EACCES, "The policy hides it (see --hide)", str(path))

"""A session as one HTML file that needs nothing else and fetches nothing."""

import errno
import os
from pathlib import Path

from pinfold.core.session import Session, SessionError
from pinfold.harness.export.page import page

__all__ = ["export_html"]


def export_html(session: Session, path: Path | None = None) -> Path:
    """Write the page to `path`, or to a file in the current folder, and return where it is."""
    name = session.path.stem if session.path else session.id
    path = (path or Path(f"pinfold-session-{name}.html")).absolute()
    if path.suffix == ".jsonl" or path.resolve() == session.path:
        raise SessionError(f"A page at {path} could replace a session. Name an .html file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", encoding="utf-8", opener=_open_private) as file:
            file.writelines(page(session))
    except OSError as error:
        cause = "it is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise SessionError(f"Cannot export to {path}: {cause}. Name another file.") from error
    return path


def _open_private(path: str, flags: int) -> int:
    # A sandboxed command may have left a link or a pipe under this name.
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)

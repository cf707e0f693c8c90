"""Reads git's files, any of which may be missing, a pipe, or a link that a sandbox made."""

import os
from pathlib import Path

from pinfold.isolation.hostfiles import read_inside
from pinfold.isolation.paths import follow

MAX_TEXT = 4 * 2**20


def read(path: Path, workspace: Path, limit: int = MAX_TEXT) -> bytes:
    """Empty for what cannot be read, and for a link that leads out of the workspace."""
    real, links = follow(path)
    through_workspace = any(link.is_relative_to(workspace) for link in links)
    root = workspace if through_workspace or real.is_relative_to(workspace) else real.parent
    try:
        return read_inside(root, real, limit)
    except OSError:
        return b""


def read_line(path: Path, workspace: Path) -> str:
    """A file that holds one path or name."""
    return os.fsdecode(read(path, workspace, 2**14).partition(b"\0")[0]).rstrip("\r\n")

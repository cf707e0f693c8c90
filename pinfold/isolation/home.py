"""The home folders of sandboxes: one for each workspace and backend, so that caches stay warm."""

import hashlib
import os
import shutil
import stat
from pathlib import Path

from pinfold.isolation.plan import Plan
from pinfold.locations import cache_dir

# Beside the homes and not in one, so that no sandbox can change it.
_RECORD = "workspace"


def private_home(plan: Plan, backend_name: str) -> Path:
    """The real path on the host of a folder that only this user can enter, made if need be.

    A sandbox has written its content: follow no link in it, and run nothing from it.
    """
    kept = _homes_of(plan.workspace)
    kept.mkdir(0o700, parents=True, exist_ok=True)
    if not (kept / _RECORD).exists():
        (kept / _RECORD).write_bytes(os.fsencode(plan.workspace))
    home = kept / f"{backend_name}-home"
    home.mkdir(0o700, exist_ok=True)
    home.chmod(0o700)
    return home.resolve()


def forget_homes(workspace: Path) -> None:
    """Delete the homes of one workspace, in which no sandbox runs."""
    if (kept := _homes_of(workspace)).exists():
        remove_tree(kept)


def prune_homes() -> list[Path]:
    """Delete the homes of workspaces that are gone, and return those workspaces."""
    gone = []
    for record in sorted(_homes().glob(f"*/{_RECORD}")):
        workspace = Path(os.fsdecode(record.read_bytes()))
        if not os.path.lexists(workspace):
            remove_tree(record.parent)
            gone.append(workspace)
    return gone


def remove_tree(folder: Path) -> None:
    """Delete a folder even if, like Go's module cache, it holds folders that are read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.chmod(path, 0o700)
    shutil.rmtree(folder)


def _homes_of(workspace: Path) -> Path:
    return _homes() / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:24]


def _homes() -> Path:
    return cache_dir() / "homes"

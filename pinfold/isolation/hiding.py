"""Turns an entry of the policy's `hide` into paths."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from pinfold.isolation.globs import glob_matcher
from pinfold.isolation.paths import walk

_SPECIAL = re.compile(r"[*?[{]")


def anchored(entry: str, folder: Path) -> str:
    """An entry that was written for `folder`, in a form that means the same from anywhere."""
    at_any_depth = _SPECIAL.search(entry) and "/" not in entry.rstrip("/")
    return entry if at_any_depth else str(folder / os.path.expanduser(entry))


def hidden_paths(entry: str, cwd: Path, workspace: Path, visible: Collection[Path]) -> list[Path]:
    """The real path that `entry` names, or those that it matches now if it is a glob.

    As in `.gitignore`, a glob with no slash matches a name at any depth of the workspace.
    """
    path = cwd / os.path.expanduser(entry)
    if not _SPECIAL.search(entry) or os.path.lexists(path):
        return [Path(os.path.realpath(path))]
    if "/" not in entry.rstrip("/"):
        path = workspace / "**" / entry
    # A folder that exists is meant as it is written, whatever is in its name.
    base = next(p for p in path.parents if os.path.isdir(p) or not _SPECIAL.search(str(p)))
    glob, base = str(path.relative_to(base)), Path(os.path.realpath(base))
    matches = glob_matcher(f"/{glob}")
    depth = float("inf") if "**" in glob else glob.count("/") + 1
    # For `/**/*.pem`, the whole disk need not be searched.
    is_visible = any(base.is_relative_to(folder) for folder in visible)
    inner = [folder for folder in visible if folder.is_relative_to(base)]
    roots = inner if inner and "**" in glob and not is_visible else [base]
    start = len(os.path.join(base, ""))
    found = [*roots, *(e for root in roots for e in walk(root, frozenset({".git"}), depth))]
    return [Path(os.path.realpath(p)) for p in found if p != base and matches(os.fspath(p)[start:])]

"""What a snapshot covers."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.checkpoints.snapshot import GIT, WORK, Snapshot, find, lineage
from pinfold.isolation.checkpoints.store import Store
from pinfold.isolation.git.index import tracked_folders_named
from pinfold.isolation.git.repository import links_back, repository_at

REBUILDABLE: dict[str, str | None] = {
    **dict.fromkeys(("node_modules", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")),
    **dict.fromkeys((".tox", ".nox", ".next", ".nuxt", ".turbo", ".parcel-cache")),
    **dict.fromkeys((".venv", "venv"), "pyvenv.cfg"),
    "target": "CACHEDIR.TAG",
}
"""Folder names, and for an ambiguous one the file in it that settles the matter."""
CAN_BE_REBUILT, TOO_LARGE, HIDDEN = "can be rebuilt", "too large", "hidden"

Roots = Mapping[str, Path]


class Limits(NamedTuple):
    file_bytes: int = 100 * 2**20
    workspace_bytes: int = 20 * 2**30
    workspace_files: int = 1_000_000
    history_bytes: int = 2 * 2**30
    """What the store may hold beyond its newest run and its copies."""
    days: float = 30
    runs: int = 200


def roots_of(workspace: Path) -> dict[str, Path]:
    repository = repository_at(workspace, workspace)
    if repository and links_back(repository, workspace):
        return {WORK: workspace, GIT: repository.common_dir}
    return {WORK: workspace}


def path_in(roots: Roots, real: Path) -> str | None:
    """The snapshot's path for a path of the host."""
    inside = (
        name / real.relative_to(root) for name, root in roots.items() if real.is_relative_to(root)
    )
    return next(map(str, inside), None)


def is_git_folder(name: str, names: Collection[str]) -> bool:
    return name == ".git" or ("HEAD" in names and ("objects" in names or "commondir" in names))


class Scope:
    """What the `earlier` snapshots left out stays out, and what they covered stays in.

    So a run cannot take a file out of its checkpoint by growing it, or by how it marks a folder.
    """

    def __init__(
        self,
        store: Store,
        roots: Roots,
        limits: Limits,
        earlier: Sequence[Snapshot] = (),
        hidden: Collection[str] = (),
    ) -> None:
        self.roots, self.limits, self.is_first = roots, limits, not earlier
        self.fixed = {path: why for old in earlier for path, (why, _) in old.left_out.items()}
        self.fixed |= dict.fromkeys(hidden, HIDDEN)
        self._store, self._earlier = store, earlier
        self._tracked: dict[tuple[str, str], set[str]] = {}

    def was_covered(self, path: str) -> bool:
        return any(find(self._store, snapshot, path) for snapshot in self._earlier)

    def is_rebuildable(self, parent: int, path: str) -> bool:
        name = path.rpartition("/")[2]
        marker = REBUILDABLE[name]
        if marker and not os.access(f"{name}/{marker}", os.F_OK, dir_fd=parent):
            return False
        return not self.was_covered(path) and not self._holds_tracked_files(path, name)

    def _holds_tracked_files(self, path: str, name: str) -> bool:
        workspace = self.roots[WORK]
        for folder in lineage(path.rpartition("/")[0]):
            if (folder, name) not in self._tracked:
                repository = repository_at(workspace / folder.partition("/")[2], workspace)
                found = tracked_folders_named(name, repository, workspace) if repository else ()
                self._tracked[folder, name] = {f"{folder}/{inner}" for inner in found}
            if path in self._tracked[folder, name]:
                return True
        return False

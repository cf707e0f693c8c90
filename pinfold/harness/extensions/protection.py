"""Keeps a sandbox from writing to extensions that the next run would load unasked."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinfold.harness import files
from pinfold.harness.extensions.sources import MAX_BYTES, Finder, Source
from pinfold.harness.project import Project
from pinfold.isolation.paths import follow, is_within
from pinfold.isolation.plan import named_path


def with_extensions_read_only(project: Project, finder: Finder) -> Project:
    """The user's own may be linked into the workspace, or installed from it as editable."""
    policy, backend = project.policy, project.backend
    if backend == "host" or not getattr(backend, "confines", True):
        return project
    allowed = (follow(named_path(name, project.cwd)).real for name in policy.allow_write)
    writable = [project.workspace, *allowed]
    exposed: list[Path] = []
    for path in sorted({follow(path).real for path in _users_code(finder)}):
        is_writable = path.exists() and any(is_within(path, folder) for folder in writable)
        # One that is the workspace itself is there to be worked on: its files are kept one by one.
        if is_writable and path not in writable and not any(is_within(path, e) for e in exposed):
            exposed.append(path)
    if not exposed:
        return project
    readable = (*policy.allow_read, *map(str, exposed))
    return replace(project, policy=policy.model_copy(update={"allow_read": readable}))


def _users_code(finder: Finder) -> Iterator[Path]:
    yield from finder.users_paths
    for source in finder.sources:
        if source.scope == "user":
            yield from source.code
            if isinstance(source.entry, str):
                module = sys.modules[source.entry.partition(":")[0].partition(".")[0]]
                yield from map(Path, getattr(module, "__path__", None) or [str(module.__file__)])


def changed_since_loading(sources: Sequence[Source], workspace: Path) -> list[Path]:
    """The files of `-e` that the run has changed. They stay writable, to be worked on."""
    changed = []
    for source in (each for each in sources if each.scope == "temporary"):
        for path, code in source.code.items():
            with suppress(OSError):  # Then it does not load either.
                if files.read_bytes(path, workspace, MAX_BYTES) != code:
                    changed.append(path)
    return changed

"""Keeps watch, from the host, over what mounts alone do not hold.

A mount cannot cover a file that does not exist yet, and it comes off when the host replaces the
file beneath it, as git and most editors do.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.isolation.backends.base import Backend
from pinfold.isolation.companion import Companion
from pinfold.isolation.git.identity import GitIdentity
from pinfold.isolation.link import Link
from pinfold.isolation.paths import Stamp, access_to, deciding, stamp
from pinfold.isolation.plan import Notice, Plan, listing
from pinfold.isolation.supervisor import Worker
from pinfold.isolation.survey import HOST_RUN_NOTICE, survey

if TYPE_CHECKING:
    from pinfold.isolation.git.ledger import Ledger

_MAX_HELD = 64
# A dev server can write while no call runs, and the user may run git at any time.
_PATROL_SECONDS = 0.25


def file_companions(backend: Backend, plan: Plan) -> list[Companion]:
    if not backend.confines:
        return []
    if plan.sources:
        # Nothing on the host runs from a copy, and `apply` picks what leaves it.
        return [GitIdentity(plan)] if backend.runs_commands else []
    watch = WorkspaceWatch(plan, has_mounts=backend.runs_commands)
    return [MaskWatch(plan), watch, GitIdentity(plan)] if backend.runs_commands else [watch]


class WorkspaceWatch(Companion):
    """Guards git's control files, and at the end names other changed files that the host runs.

    A change is the user's if the sandbox had no process and no call at the time, or if the file
    is still beneath its mount. Any other change is judged by what it does.
    """

    def __init__(self, plan: Plan, *, has_mounts: bool) -> None:
        self._plan, self._has_mounts = plan, has_mounts
        self._ledger: Ledger | None = None
        self._host_run_files: dict[str, Stamp | None] = {}
        self._link: Link | None = None
        self._mounted = _Originals([])
        self._calls, self._was_active = 0, False

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        # What the last sandbox did in its last moments is judged by the mounts that it had.
        if self._ledger and self._was_active:
            self._ledger.check_changes()
        self._mounted.close()
        rules = self._plan.paths
        self._mounted = _Originals(path for path in rules if rules[path] == "read")
        self._link = worker.link
        patrol = asyncio.create_task(self._patrol())
        try:
            yield
        finally:
            patrol.cancel()

    def before_change(self) -> None:
        if self._ledger is None:
            # Until now there was nothing to watch, and the search is off the start-up path.
            from pinfold.isolation.git.ledger import Ledger

            work_trees, bare, self._host_run_files = survey(self._plan.workspace)
            self._ledger = Ledger(self._plan, self._is_shielded)
            self._ledger.add(work_trees, bare)
        if not self._was_active:
            self._ledger.accept_changes()
        self._calls += 1
        self._was_active = True

    def after_change(self) -> None:
        self._calls = max(0, self._calls - 1)
        self._check()

    def close(self) -> None:
        with closing(self._mounted):
            if self._ledger is None:
                return
            if not self._was_active:
                self._ledger.accept_changes()
            work_trees, bare, now = survey(self._plan.workspace)
            self._ledger.add(work_trees, bare)
            self._ledger.check_changes()
        changed = {path for path, _ in now.items() - self._host_run_files.items()}
        if changed and not self._plan.is_recorded:
            names = listing(map(Path, changed), self._plan.workspace)
            self._plan.notify(Notice("warning", f"{HOST_RUN_NOTICE}: {names}"))

    async def _patrol(self) -> None:
        while True:
            await asyncio.sleep(_PATROL_SECONDS)
            self._check()

    def _check(self) -> None:
        if self._ledger and self._was_active:
            self._ledger.check_changes()
            self._was_active = bool(self._calls) or not (self._link and self._link.is_idle)

    def _is_shielded(self, path: Path) -> bool:
        rule = deciding(self._plan.paths, path)
        if rule is None or self._plan.paths[rule] == "write":
            return False
        return not self._has_mounts or self._mounted.is_held_and_in_place(rule)


class MaskWatch(Companion):
    """Starts a new sandbox before a command if a hidden path has come out from under its mask."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._masks = [
            path
            for path, access in plan.paths.items()
            if access == "hide" and access_to(plan.paths, path.parent) in ("read", "write")
        ]
        self._current: tuple[Link, _Originals] | None = None

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        with closing(_Originals(self._masks)) as masked:
            self._current = worker.link, masked
            try:
                yield
            finally:
                self._current = None

    def before_change(self) -> None:
        if self._current and (bare := self._current[1].replaced()):
            cause = f"{listing(bare, self._plan.workspace)} changed, and had to be hidden again"
            self._plan.notify(Notice("warning", f"The sandbox was restarted: {cause}."))
            self._current[0].cut(cause)
            self._current = None


class _Originals:
    """Which files some paths led to. They are held open, or a new file could reuse the number."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._inodes = {path: _inode(path) for path in paths}
        self._held: dict[Path, int] = {}
        flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK
        for path in [path for path, inode in self._inodes.items() if inode][:_MAX_HELD]:
            with suppress(OSError):
                self._held[path] = os.open(path, flags)

    def is_held_and_in_place(self, path: Path) -> bool:
        return path in self._held and _inode(path) == self._inodes[path]

    def replaced(self) -> list[Path]:
        return [path for path, old in self._inodes.items() if _inode(path) not in (old, None)]

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])


def _inode(path: Path) -> int | None:
    return found.inode if (found := stamp(path)) else None

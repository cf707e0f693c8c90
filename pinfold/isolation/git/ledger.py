"""What git's control files held when they were last known to be the user's, or harmless."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from pinfold.isolation.git import config, index
from pinfold.isolation.git.copies import Copy, copy_of, make_listable, set_aside
from pinfold.isolation.git.inert import is_inert
from pinfold.isolation.git.repository import (
    Controls,
    Repository,
    Role,
    hooks_in,
    links_back,
    pointer_target,
)
from pinfold.isolation.git.rules import controls_at, usual_places
from pinfold.isolation.paths import Stamp, access_to, follow, stamp
from pinfold.isolation.plan import Notice, Plan
from pinfold.locations import cache_dir

# A second change within one tick of the file system's clock leaves the same time on a file.
_TICK_NS = 20_000_000
# Putting one file back changes which others count. A process may keep planting them.
_ROUNDS = 32


class Ledger:
    def __init__(self, plan: Plan, is_shielded: Callable[[Path], bool]) -> None:
        """`is_shielded` tells the files that the sandbox cannot have changed."""
        self._plan, self._is_shielded = plan, is_shielded
        # A rule that makes a control file read-only is the very thing that may not hold.
        self._reach = {path: access for path, access in plan.paths.items() if access != "read"}
        self._work_trees = usual_places(plan)
        self._bare: set[Path] = set()
        self._copies: dict[Path, Copy] = {}
        self._original: set[Path] | None = None
        self._stamps: dict[str, Stamp | None] = {}
        self._is_settled = False

    def add(self, work_trees: Iterable[Path], bare: Iterable[Path]) -> None:
        self._work_trees.update(work_trees)
        self._bare.update(bare)
        self._is_settled = False

    def accept_changes(self) -> None:
        """For when only the user can have made them."""
        if not self._looks_unchanged():
            controls = self._controls()
            while self._original is None and self._add_submodules(controls):
                controls = self._controls()
            files = (path for path, _ in self._watched(controls.named_files | controls.files))
            self._copies = {path: copy for path in files if (copy := copy_of(path))}
            if self._original is None:
                self._original = set(self._copies)
            # The user may have added a repository that a sandbox made earlier.
            if self._add_submodules(controls):
                self._is_settled = False
                self.check_changes()

    def check_changes(self) -> None:
        """Set aside those that could make the host's git run something."""
        if self._looks_unchanged():
            return
        for _ in range(_ROUNDS):
            controls = self._controls()
            if self._check_all(controls) and not self._add_submodules(controls):
                return
        self._is_settled = False

    def _check_all(self, controls: Controls) -> bool:
        """False if a file had to be put back. What only that file named is then left alone."""
        verdicts = [self._check(path, role) for path, role in self._watched(controls.files)]
        for path, role in self._watched(controls.named_files) if all(verdicts) else ():
            verdicts.append(self._check(path, role))
            if not verdicts[-1] and role != "hook":
                break
        return all(verdicts)

    def _looks_unchanged(self) -> bool:
        return self._is_settled and all(stamp(p) == old for p, old in self._stamps.items())

    def _controls(self) -> Controls:
        self._stamps, self._is_settled = {}, True
        workspace = self._plan.workspace
        controls = controls_at(self._work_trees, workspace, self._plan.paths)
        for folder in self._bare:
            controls.add(Repository(folder, None))
        for path in (*controls.folders, *(r.git_dir / "index" for r in controls.repositories)):
            self._note(path)
        return controls

    def _add_submodules(self, controls: Controls) -> bool:
        found = {
            follow(repository.work_tree / name).real
            for repository in controls.repositories
            if repository.work_tree
            for name in index.submodules(repository, self._plan.workspace)
        }
        new = {folder for folder in found - self._work_trees if self._is_exposed(folder)}
        self._work_trees |= new
        return bool(new)

    def _watched(self, files: Mapping[Path, Role]) -> Iterator[tuple[Path, Role]]:
        """Each real file within the sandbox's reach, after the links that lead to it."""
        for file, role in files.items():
            real, links = follow(file)
            for link in filter(self._is_exposed, links):
                yield self._note(link), "pointer" if role == "pointer" else "other"
            is_granted = real in self._reach and real != self._plan.workspace
            if is_granted or not self._is_exposed(real) or follow(file).links != links:
                continue
            self._note(real)
            if role == "hooks":
                make_listable(real)
                yield from (
                    (self._note(h), "hook") for h in filter(self._is_exposed, hooks_in(real))
                )
            else:
                yield real, role

    def _note(self, path: Path) -> Path:
        self._stamps[str(path)] = now = stamp(path)
        if now and abs(time.time_ns() - now.changed_ns) < _TICK_NS:
            self._is_settled = False
        return path

    def _is_exposed(self, path: Path) -> bool:
        return access_to(self._reach, path) == "write"

    def _check(self, path: Path, role: Role) -> bool:
        """False if the file had to be put back."""
        old, new = self._copies.get(path), copy_of(path)
        if new == old:
            return True
        kept = new if self._is_shielded(path) else self._harmless_part(path, role, old, new)
        if kept != new:
            self._put_back(path, kept)
        if kept is None:
            self._copies.pop(path, None)
        else:
            self._copies[path] = kept
        return kept == new

    def _harmless_part(
        self, path: Path, role: Role, old: Copy | None, new: Copy | None
    ) -> Copy | None:
        if new is None:
            return old if role == "config" and os.path.lexists(path.with_name("HEAD")) else None
        if role == "config" and new.kind == "file":
            return self._harmless_settings(path, old, new)
        if role == "pointer" and self._is_safe_pointer(path, new):
            return new
        # A new worktree checks out the hooks that the user already runs.
        same_name = (copy for known, copy in self._copies.items() if known.name == path.name)
        if role == "hook" and new.kind == "file" and new in same_name:
            return new
        is_linked_worktree = role == "commondir" and path.parent.parent.name == "worktrees"
        if is_linked_worktree and new.kind == "file" and new.content in (b"../..\n", b""):
            return new
        return None if old and old.kind == "folder" else old

    def _harmless_settings(self, path: Path, old: Copy | None, new: Copy) -> Copy | None:
        try:
            had = set(config.parse(old.content if old else b""))
            added = [setting for setting in config.parse(new.content) if setting not in had]
        except ValueError:
            return old
        is_new = path not in (self._original or ())
        inert = [
            s for s in added if is_inert(s, path, self._plan.workspace, may_add_remotes=is_new)
        ]
        if inert == added:
            return new
        if old and not inert:
            return old
        # They may be the user's, as after a `git push -u` on the host.
        before = old.content + b"\n" if old and old.kind == "file" else b""
        return new._replace(content=before + config.render(inert))

    def _is_safe_pointer(self, path: Path, new: Copy) -> bool:
        """Whether it leads to a git folder that is watched in its turn, or is the user's own."""
        # Git may be about to fill an empty one, and cannot follow it as it is.
        if new.kind == "folder" or (new.kind == "file" and not new.content):
            return True
        text = os.fsdecode(new.content).rstrip("\r\n")
        target = path.parent / text if new.kind == "link" else pointer_target(text, path.parent)
        if target is None or "\0" in text:
            return False
        git_dir = follow(target).real
        if self._is_exposed(git_dir):
            return True
        # A sandbox's home lies in the cache, and could forge the link back.
        is_in_cache = git_dir.is_relative_to(cache_dir().resolve())
        return not is_in_cache and links_back(
            Repository(git_dir, path.parent), self._plan.workspace
        )

    def _put_back(self, path: Path, kept: Copy | None) -> None:
        found = f"{path} was changed in a way that could make git run a program on the host"
        try:
            aside = set_aside(path, kept)
        except OSError as error:
            message = f"{found}, and cannot be put back ({error}). Check it before you run git."
        else:
            message = f"{path} was deleted, and has been put back."
            if aside:
                advice = "If the change was yours, move it back while no command runs"
                message = f"{found}. It was set aside as {aside.name} in its folder. {advice}."
        self._plan.notify(Notice("warning", message))

"""Merges one git folder by what its files mean, so that the repository stays sound."""

import os
import re
from pathlib import Path

from pinfold.isolation.checkpoints.gitfiles import (
    STASHES,
    GitView,
    common_folder,
    is_jotting,
    is_ref,
    render_index,
    restaged,
    without_status,
)
from pinfold.isolation.checkpoints.merge import Merge
from pinfold.isolation.checkpoints.scope import Roots
from pinfold.isolation.checkpoints.snapshot import GIT, WORK, Change, compare, find
from pinfold.isolation.checkpoints.store import is_file, is_folder

# Never deleted: some commit may need it.
_LASTING = re.compile(r"(lfs/)?objects(/.*)?|lfs|sharedindex\..*|shallow")
_OBJECT = re.compile(
    r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx|rev))"
    r"|lfs/objects/[0-9a-f/]+"
)
_PUBLISHED_REF = re.compile(r"HEAD|refs/(heads|tags|notes)(/(?!\.)[^\x00-\x20\x7f~^:?*\[\\/]+)+")
_REF_VALUE = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/heads/(?!.*\.\.)[^\x00-\x20]+")


class GitMerge:
    def __init__(self, merge: Merge, git: str, found: list[Change], roots: Roots) -> None:
        self._merge, self._git, self._roots = merge, git, roots
        self._changes = {change.path.removeprefix(f"{git}/"): change for change in found}
        self._base, self._target, self._now = (
            GitView(merge.store, snapshot) for snapshot in (merge.base, merge.target, merge.current)
        )
        self._elsewhere = self._other_worktrees()

    def revert(self) -> None:
        merge, git = self._merge, self._git
        if self._target.around(git) != git:
            self._remove_repository()
            return
        edits_before = len(merge.edits)
        moves_refs = any(map(is_ref, self._changes))
        # Where nobody else has had a hand in them, the refs come back byte for byte.
        as_files = not self._elsewhere and self._is_untouched("HEAD", "refs", "packed-refs")
        follows = self._move_refs(is_undo=True) if moves_refs and not as_files else True
        for name, change in self._changes.items():
            if name.endswith(".lock"):
                if change.new is None:
                    merge.offer(change)
            elif _LASTING.fullmatch(name):
                if change.new and (name != "shallow" or not change.old):
                    merge.offer(change)
            elif is_ref(name):
                if as_files or is_folder(change.new):
                    merge.offer(change)
            elif name.startswith("reftable/"):
                self._revert_reftable(change)
            elif name == STASHES:
                self._revert_stashes(change)
            elif (
                git in self._elsewhere and change.old and not name.startswith(("config", "hooks/"))
            ):
                continue
            elif name.startswith("logs/refs/") and is_file(change.old) and not change.new:
                # It goes with its ref even if `git gc` has rewritten it, or it blocks that name.
                if as_files or merge.edits.get(f"{git}/{name[5:]}", True) is None:
                    change = change._replace(old=merge.now(change.path))
                merge.offer(change)
            elif is_jotting(name):
                merge.offer(change)
            elif name != "index":
                merge.take(change)
        if follows and not self._is_branch_stuck():
            self._restage(is_undo=True)
        if len(merge.edits) > edits_before:
            self._supply_objects(_LASTING)
            self._require_no_lock()

    def adopt(self, spare_branch: str) -> None:
        """Take commits, branches, tags and what is staged. Git runs nothing from those."""
        merge, edits_before = self._merge, len(self._merge.edits)
        if not self._target.head(self._git) or not self._now.head(self._git):
            merge.left[self._git] = "a repository is never deleted or brought back"
            return
        if (
            self._move_refs(is_undo=False, spare_branch=spare_branch)
            and not self._is_branch_stuck()
        ):
            self._restage(is_undo=False)
        for name, change in self._changes.items():
            if name.startswith("logs/") and is_file(change.new):
                is_moved = f"{self._git}/{name[5:]}" in merge.edits or name == "logs/HEAD"
                log = merge.store.read(change.new)
                if (
                    is_moved
                    and log.startswith(merge.store.read(change.old))
                    and not merge.conflicts
                ):
                    merge.offer(change._replace(new=merge.store.put_file(log)))
            elif name.startswith("reftable/"):
                merge.conflicts[f"{self._git}/reftable"] = "refs in this format are not taken over"
            elif name.startswith(("config", "hooks/")):
                merge.left[change.path] = "git's hooks and config are never taken over"
        if len(merge.edits) > edits_before:
            self._supply_objects(_OBJECT)
            self._require_no_lock()

    def _remove_repository(self) -> None:
        """One that the run made goes with the run, unless it holds objects or was used since."""
        has_moved = self._now.refs(self._git) not in ({}, self._base.refs(self._git))
        if has_moved or self._has_new_objects():
            self._merge.conflicts[self._git] = "a repository that has been used since"
            return
        if any(_OBJECT.fullmatch(name) and is_file(c.old) for name, c in self._changes.items()):
            # Whole, since git refuses to clone a submodule over a folder of objects alone.
            self._merge.left[self._git] = "git's objects are never deleted; remove it yourself"
            return
        for name, change in self._changes.items():
            is_refreshed = name == "index" or is_jotting(name)
            self._merge.take(
                change._replace(old=self._merge.now(change.path)) if is_refreshed else change
            )

    def _revert_reftable(self, change: Change) -> None:
        if self._is_untouched("reftable"):
            self._merge.take(change)
        else:
            self._merge.conflicts[f"{self._git}/reftable"] = "refs have moved since"

    def _revert_stashes(self, change: Change) -> None:
        """Like a ref, the list is never overwritten: it may hold a newer stash of the user's."""
        if self._merge.now(change.path) in (change.old, change.new):
            self._merge.take(change)
        else:
            self._merge.conflicts[change.path] = "the stashes have changed since"

    def _move_refs(self, *, is_undo: bool, spare_branch: str = "") -> bool:
        """Whether `HEAD` ends up as in the target, to which the target's index belongs."""
        merge, git = self._merge, self._git
        base, target, now = (view.refs(git) for view in (self._base, self._target, self._now))
        result, in_use = dict(now), self._checked_out(self._elsewhere)
        # HEAD comes first, since whether a branch may go depends on it.
        for ref in sorted({ref for ref, _ in base.items() ^ target.items()}):
            path, wanted = f"{git}/{ref}", target.get(ref)
            is_as_left = now.get(ref) == base.get(ref)
            # Git never leaves a ref missing or garbled while a worktree is on it.
            is_sound = _REF_VALUE.fullmatch(now.get(ref, ""))
            if now.get(ref) == wanted or (ref == "HEAD" and git in self._elsewhere and is_sound):
                continue
            if not is_undo and not (
                wanted and _PUBLISHED_REF.fullmatch(ref) and _REF_VALUE.fullmatch(wanted)
            ):
                merge.left[path] = "only new and moved branches, tags and notes are taken over"
            elif is_undo and not is_as_left and ref.startswith(("HEAD", "refs/remotes/")):
                merge.left[path] = "moved since"
            elif is_undo and ref in in_use and is_sound:
                merge.left[path] = "checked out in another worktree"
            elif (
                not is_as_left
                or (ref in in_use and is_sound)
                or (not wanted and result.get("HEAD") == f"ref: {ref}")
            ):
                merge.conflicts[path] = "checked out" if is_as_left else "moved since"
                if wanted and spare_branch and ref.startswith("refs/heads/"):
                    spare = f"refs/heads/{spare_branch}/{ref.removeprefix('refs/heads/')}"
                    result[spare] = wanted
            else:
                result[ref] = wanted or ""
        for ref, value in result.items() - now.items():
            merge.edits[f"{git}/{ref}"] = (
                merge.store.put_file(os.fsencode(f"{value}\n")) if value else None
            )
        packed = self._now.packed_without(git, {ref for ref, value in result.items() if not value})
        if packed != self._now.read(f"{git}/packed-refs"):
            merge.edits[f"{git}/packed-refs"] = merge.store.put_file(packed)
        return result.get("HEAD") == target.get("HEAD")

    def _is_branch_stuck(self) -> bool:
        branch = self._target.head(self._git).removeprefix("ref: ")
        return f"{common_folder(self._git)}/{branch}" in self._merge.conflicts

    def _restage(self, *, is_undo: bool) -> None:
        """Entry by entry, so what the user has staged since stays staged."""
        merge, git, change = self._merge, self._git, self._changes.get("index")
        if change is None or (git in self._elsewhere and change.old):
            return
        if is_undo and merge.now(change.path) == change.old:
            merge.take(change)
            return
        hash_name = (self._target if is_undo else self._now).hash_name(git)
        base, target, now = (
            v.staged(git, hash_name) for v in (self._base, self._target, self._now)
        )
        if base is None or target is None or now is None:
            merge.left[change.path] = "a split, sparse or damaged index; `git reset` renews it"
        elif names := set(restaged(base, target)) - set(restaged(base, now)):
            for name in names:
                if {".git", "..", ".", ""}.isdisjoint(name.lower().split("/")):
                    now[name] = without_status(target.get(name, ()))
            merge.edits[change.path] = merge.store.put_file(render_index(now, hash_name))

    def _supply_objects(self, wanted: re.Pattern[str]) -> None:
        """All of the target's, not only new ones: `git gc` may since have pruned what it needs."""
        merge, common = self._merge, common_folder(self._git)
        for folder in ("objects", "lfs/objects"):
            path = f"{common}/{folder}"
            target = find(merge.store, merge.target, path)
            for inner, old, new in compare(merge.store, merge.now(path), target, path):
                if new and not old and is_file(new) and wanted.fullmatch(inner[len(common) + 1 :]):
                    merge.edits[inner] = new._replace(mode=new.mode & ~0o7111)

    def _require_no_lock(self) -> None:
        for name in self._now.names(self._git):
            if name.endswith(".lock") and f"{self._git}/{name}" not in self._merge.edits:
                self._merge.conflicts[f"{self._git}/{name}"] = "git is running, or has crashed"

    def _is_untouched(self, *names: str) -> bool:
        merge = self._merge
        paths = (f"{self._git}/{name}" for name in names)
        return all(merge.now(path) == find(merge.store, merge.base, path) for path in paths)

    def _has_new_objects(self) -> bool:
        merge, path = self._merge, f"{self._git}/objects"
        since = compare(merge.store, find(merge.store, merge.base, path), merge.now(path))
        return any(is_file(change.new) for change in since)

    def _other_worktrees(self) -> set[str]:
        """The git folders of this repository whose files lie outside the workspace.

        What happens in them during a run is someone else's work.
        """
        common = common_folder(self._git)
        linked = {f"{common}/worktrees/{name}" for name in self._now.names(f"{common}/worktrees")}
        others = {git for git in linked if not self._is_in_workspace(git)}
        return others | ({common} if common == GIT and linked != others else set())

    def _is_in_workspace(self, linked: str) -> bool:
        """The run may have deleted the file that says so. Its path may be a relative one."""
        pointer = self._target.read(f"{linked}/gitdir") or self._now.read(f"{linked}/gitdir")
        root, _, rest = linked.partition("/")
        place = os.path.normpath(self._roots[root] / rest / os.fsdecode(pointer).strip())
        return Path(place).is_relative_to(self._roots[WORK]) and Path(place).name == ".git"

    def _checked_out(self, folders: set[str]) -> set[str]:
        return {self._now.head(git).removeprefix("ref: ") for git in folders}

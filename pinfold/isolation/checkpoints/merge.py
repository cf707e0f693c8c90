"""Carries a change from `base` to `target` over to `current`, which may have changed too."""

import stat
from typing import Literal

from pinfold.isolation.checkpoints.snapshot import (
    Change,
    Edits,
    Snapshot,
    edited,
    find,
    is_beneath,
    lineage,
    same,
)
from pinfold.isolation.checkpoints.store import Entry, Store, is_folder

OnConflict = Literal["stop", "keep", "overwrite"]


class Merge:
    """Collects edits of `current`. Nothing on disk changes."""

    def __init__(
        self, store: Store, base: Snapshot, target: Snapshot, current: Snapshot, choice: OnConflict
    ) -> None:
        self.store, self.base, self.target, self.current = store, base, target, current
        self.choice = choice
        self.edits: Edits = {}
        self.conflicts: dict[str, str] = {}
        """Paths that stay as they are, against the change, and why."""
        self.left: dict[str, str] = {}
        """Paths that stay as they are by rule, and why."""

    def now(self, path: str) -> Entry | None:
        return find(self.store, self.current, path)

    def take(self, change: Change) -> None:
        path, old, new = change
        now = self.now(path)
        if is_beneath(path, self.current.left_out):
            if new:
                self.conflicts[path] = "what is there now cannot be recorded"
        elif same(now, new):
            return
        elif same(now, old) or (is_folder(now) and is_folder(old) and not is_folder(new)):
            self.edits[path] = new
        elif not (is_folder(now) and is_folder(new)):
            self.clash(path, "changed since" if now else "deleted since", new)

    def offer(self, change: Change) -> None:
        """As `take`, for what is not worth a conflict."""
        if same(self.now(change.path), change.old):
            self.edits[change.path] = change.new

    def clash(self, path: str, reason: str, wanted: Entry | None) -> bool:
        """Whether the change wins."""
        if self.choice == "overwrite":
            self.edits[path] = wanted
        else:
            self.edits.pop(path, None)
            self.conflicts[path] = reason
        return self.choice == "overwrite"

    def result(self) -> Snapshot:
        for path in sorted(self.edits):
            if self.edits.get(path) and not self._provide_folder(path.rpartition("/")[0]):
                del self.edits[path]
        holding_unknown = {folder for path in self.current.left_out for folder in lineage(path)}
        for path in sorted(self.edits, reverse=True):
            if is_folder(self.now(path)) and not is_folder(self.edits[path]):
                self._remove_folder(path, path in holding_unknown)
        return edited(self.store, self.current, self.edits)

    def _provide_folder(self, path: str) -> bool:
        planned = self.edits.get(path, self.now(path)) if path else self.current.entry
        if is_folder(planned):
            return True
        if path in self.conflicts or path in self.current.left_out:
            return False
        if not self._provide_folder(path.rpartition("/")[0]):
            return False
        wanted = find(self.store, self.target, path)
        folder = wanted if is_folder(wanted) else Entry(stat.S_IFDIR | 0o755, b"")
        if planned:
            return self.clash(path, "no longer a folder", folder)
        self.edits[path] = folder
        return True

    def _remove_folder(self, path: str, holds_unknown: bool) -> None:
        """A folder goes only if all that is in it does."""
        inner = (f"{path}/{name}" for name in self.store.tree(self.now(path)))
        if not holds_unknown and not any(self.edits.get(each, True) for each in inner):
            return
        wanted = self.edits.pop(path)
        if wanted and holds_unknown:
            self.conflicts[path] = "a folder with files that are not recorded"
        elif wanted:
            self.clash(path, "a folder with newer files in it", wanted)

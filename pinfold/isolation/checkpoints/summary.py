"""What lies between two snapshots, in words."""

import os
import stat
from collections.abc import Container, Iterable

from pinfold.isolation.checkpoints.gitfiles import GitView, by_git_folder, git_events
from pinfold.isolation.checkpoints.scope import CAN_BE_REBUILT, HIDDEN, TOO_LARGE
from pinfold.isolation.checkpoints.snapshot import WORK, Snapshot, changes, find, is_beneath, shown
from pinfold.isolation.checkpoints.store import Store, is_file, is_folder
from pinfold.isolation.survey import HOST_RUN_NOTICE, RUN_BY_THE_HOST


class Summary:
    def __init__(self, store: Store, old: Snapshot, new: Snapshot) -> None:
        self._store, self._old, self._new = store, old, new
        before, after = GitView(store, old), GitView(store, new)
        self._in_git = by_git_folder(changes(store, old, new), before, after)
        # A folder that comes or goes with its files is not worth a line of its own.
        self.files = [
            change
            for change in self._in_git.pop("")
            if (change.old and change.new)
            or not (store.tree(change.old or change.new) or after.around(change.path))
        ]
        self.git = [
            f"{quoted(shown(git))}: {quoted(event)}"
            for git, found in self._in_git.items()
            for event in git_events(before, after, git, found)
        ]
        self.count = len(self.files) + len(self.git)

    def lines(self) -> list[str]:
        lines = []
        for path, old, new in self.files:
            what = "added" if not old else "deleted" if not new else "changed"
            if (
                old
                and new
                and old.kind == new.kind
                and (old.content == new.content or is_folder(new))
            ):
                what = f"mode {stat.S_IMODE(new.mode):o}"
            name = quoted(shown(path)) + "/" * is_folder(new or old)
            if new and stat.S_ISLNK(new.mode):
                name += f" -> {quoted(os.fsdecode(new.content))}"
            lines.append(f"{what:8} {name}")
        return lines + [f"{'git':8} {event}" for event in self.git]

    def warnings(self) -> list[str]:
        """For the end of a run."""
        old, new = self._old.left_out, self._new.left_out
        lost = [p for p, seen in old.items() if seen[0] == TOO_LARGE and new.get(p) != seen]
        notices = [f"Changed, and too large for undo to restore: {names(lost)}"] if lost else []
        notices += left_out_notice("Undo will leave", self._new, old)
        return notices + self.host_run_notice()

    def host_run_notice(self) -> list[str]:
        linked = self._link_targets()
        paths = [
            path
            for path, _, new in self.files
            if new
            and not is_folder(new)
            and (
                (is_file(new) and new.mode & 0o111)
                or not RUN_BY_THE_HOST.isdisjoint(path.split("/"))
                or is_beneath(path, linked)
            )
        ]
        for git, found in self._in_git.items():
            # Where there is a boundary, its watch has let only harmless settings stay.
            hooks = (c for c in found if c.path.startswith(f"{git}/hooks/") and c.new)
            paths += [change.path for change in hooks if not change.path.endswith(".sample")]
            paths += [c.path for c in found if c.path == f"{git}/config" and c.old and c.new]
        return [f"{HOST_RUN_NOTICE}: {names(paths)}"] if paths else []

    def _link_targets(self) -> set[str]:
        """An edit of the file that `.envrc` links to changes what is run."""
        top = self._store.tree(find(self._store, self._new, WORK))
        listed = {name: top[name] for name in RUN_BY_THE_HOST & top.keys()}
        for name, entry in list(listed.items()):
            listed |= {f"{name}/{inner}": e for inner, e in self._store.tree(entry).items()}
        return {
            os.path.normpath(os.path.join(WORK, os.path.dirname(name), os.fsdecode(entry.content)))
            for name, entry in listed.items()
            if stat.S_ISLNK(entry.mode)
        }


def left_out_notice(start: str, snapshot: Snapshot, known: Container[str] = ()) -> list[str]:
    """Names what is left out and not `known`. Python's caches are too many to name."""
    by_reason: dict[str, list[str]] = {}
    for path, (why, _) in snapshot.left_out.items():
        is_cache = why == CAN_BE_REBUILT and path.endswith(("_cache", "cache__"))
        if path not in known and why != HIDDEN and not is_cache:
            by_reason.setdefault(why, []).append(path)
    parts = [f"{names(paths, 8)} ({why})" for why, paths in sorted(by_reason.items())]
    return [f"{start}: {'; '.join(parts)}."] if parts else []


def names(paths: Iterable[str], most: int = 20) -> str:
    found = sorted(quoted(shown(path)) for path in paths)
    return ", ".join(found[:most]) + f" and {len(found) - most} more" * (len(found) > most)


def quoted(name: str) -> str:
    """A name as git writes it, so that it stays on one line and means nothing to a terminal."""
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(name)
    )
    return f'"{"".join(escaped)}"'

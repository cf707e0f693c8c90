"""A recorded state, and the differences between two.

A path starts with the name of its root: `work` for the workspace, and `git` for the git folder
that a linked worktree or a submodule has outside it.
"""

import stat
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from pinfold.isolation.checkpoints.store import Entry, Store, is_folder

WORK, GIT = "work", "git"
Edits = dict[str, Entry | None]
"""For each path, what is to be there. Of a folder, only the mode counts."""


class Snapshot(NamedTuple):
    top: bytes
    """The digest of the tree that holds the roots."""
    left_out: dict[str, tuple[str, int]]
    """For each path, why, and the time of its last change if it is a large file."""

    @property
    def entry(self) -> Entry:
        return Entry(stat.S_IFDIR, self.top)


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


def shown(path: str) -> str:
    """The path as the user knows it."""
    root, _, rest = path.partition("/")
    return rest or "." if root == WORK else f".git/{rest}".rstrip("/")


def lineage(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def is_beneath(path: str, folders: Container[str]) -> bool:
    return any(place in folders for place in lineage(path))


def same(one: Entry | None, other: Entry | None) -> bool:
    """Folders are the same if their modes are, whatever is in them."""
    return one == other or bool(one and other and is_folder(one) and one.mode == other.mode)


def find(store: Store, snapshot: Snapshot, path: str) -> Entry | None:
    entry: Entry | None = snapshot.entry
    for name in path.split("/"):
        entry = store.tree(entry).get(name)
    return entry


def compare(store: Store, old: Entry | None, new: Entry | None, path: str = "") -> Iterator[Change]:
    """The differences beneath two folders, parents first. Equal subfolders are not entered."""
    olds, news = store.tree(old), store.tree(new)
    for name in sorted(olds.keys() | news.keys()):
        before, after = olds.get(name), news.get(name)
        if before != after:
            inner = f"{path}/{name}" if path else name
            if not same(before, after):
                yield Change(inner, before, after)
            if is_folder(before) or is_folder(after):
                yield from compare(store, before, after, inner)


def changes(store: Store, old: Snapshot, new: Snapshot) -> list[Change]:
    """Nothing is known of what either has left out, so that is no change."""
    unknown = old.left_out.keys() | new.left_out.keys()
    return [c for c in compare(store, old.entry, new.entry) if not is_beneath(c.path, unknown)]


def edited(store: Store, snapshot: Snapshot, edits: Edits) -> Snapshot:
    return snapshot._replace(top=_edited_tree(store, snapshot.entry, edits))


def _edited_tree(store: Store, folder: Entry | None, edits: Mapping[str, Entry | None]) -> bytes:
    olds = store.tree(folder)
    tree = dict(olds)
    groups: dict[str, Edits] = {}
    for path, entry in edits.items():
        name, _, rest = path.partition("/")
        groups.setdefault(name, {})[rest] = entry
    for name, inner in groups.items():
        entry = inner.pop("", olds.get(name))
        if entry is None:
            tree.pop(name, None)
        elif is_folder(entry):
            tree[name] = Entry(entry.mode, _edited_tree(store, olds.get(name), inner))
        else:
            tree[name] = entry
    return store.put_tree(tree)

"""Git's folders, refs and index, as they lie in a snapshot."""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from pinfold.isolation.checkpoints.scope import is_git_folder
from pinfold.isolation.checkpoints.snapshot import Change, Snapshot, compare, find
from pinfold.isolation.checkpoints.store import Store, is_file, is_folder
from pinfold.isolation.git.index import parse_index

Staged = dict[str, tuple[bytes, ...]]
"""For each name, the fixed fields of its entries in the index: several during a merge."""

STASHES = "logs/refs/stash"
"""Unlike other logs it is data: all that refers to any stash but the newest."""

_PACKED_REF = re.compile(rb"^([0-9a-f]+) (\S+)\n(?:\^[0-9a-f]+\n)?", re.MULTILINE)


class GitView:
    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._store, self._snapshot = store, snapshot
        self._around = {"": ""}

    def around(self, folder: str) -> str:
        """The git folder that is `folder` or holds it, or the empty string."""
        if folder not in self._around:
            parent, _, name = folder.rpartition("/")
            outer = self.around(parent)
            entry = find(self._store, self._snapshot, folder)
            may_be = not outer or folder.startswith((f"{outer}/modules/", f"{outer}/worktrees/"))
            is_one = may_be and is_folder(entry) and is_git_folder(name, self._store.tree(entry))
            self._around[folder] = folder if is_one else outer
        return self._around[folder]

    def read(self, path: str) -> bytes:
        return self._store.read(find(self._store, self._snapshot, path))

    def names(self, folder: str) -> list[str]:
        return list(self._store.tree(find(self._store, self._snapshot, folder)))

    def head(self, git: str) -> str:
        return os.fsdecode(self.read(f"{git}/HEAD")).strip()

    def refs(self, git: str) -> dict[str, str]:
        """With `HEAD`, and whether they are loose or packed."""
        packed = _PACKED_REF.findall(self.read(f"{git}/packed-refs"))
        refs = {os.fsdecode(name): value.decode() for value, name in packed}
        loose = find(self._store, self._snapshot, f"{git}/refs")
        for name, _, entry in compare(self._store, None, loose, "refs"):
            if is_file(entry) and not name.endswith(".lock"):
                refs[name] = os.fsdecode(self._store.read(entry)).strip()
        return refs | ({"HEAD": head} if (head := self.head(git)) else {})

    def packed_without(self, git: str, names: set[str]) -> bytes:
        packed = self.read(f"{git}/packed-refs")
        return _PACKED_REF.sub(lambda ref: b"" if os.fsdecode(ref[2]) in names else ref[0], packed)

    def hash_name(self, git: str) -> str:
        config = self.read(f"{common_folder(git)}/config")
        return "sha256" if re.search(rb"(?i)objectformat\s*=\s*sha256", config) else "sha1"

    def staged(self, git: str, hash_name: str) -> Staged | None:
        """None for an index that is damaged, or that does not list each file itself."""
        index = self.read(f"{git}/index")
        if not index:
            return {}
        if not index.startswith(b"DIRC") or any("sharedindex." in n for n in self.names(git)):
            return None
        staged: Staged = {}
        with suppress(ValueError, IndexError, struct.error):
            for fields, name in parse_index(index, hashlib.new(hash_name).digest_size):
                staged[name] = (*staged.get(name, ()), fields)
            return None if any(name.endswith("/") for name in staged) else staged
        return None


def common_folder(git: str) -> str:
    """Where the objects and branches are."""
    return re.sub(r"/worktrees/[^/]+$", "", git)


def without_status(entries: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """What `git status` does not alter when it refreshes the index."""
    return tuple(bytes(24) + fields[24:28] + bytes(12) + fields[40:] for fields in entries)


def restaged(old: Staged, new: Staged) -> list[str]:
    return [
        name
        for name in old.keys() | new.keys()
        if old.get(name) != new.get(name)
        and without_status(old.get(name, ())) != without_status(new.get(name, ()))
    ]


def render_index(staged: Staged, hash_name: str) -> bytes:
    rows = [(name, fields) for name in sorted(staged, key=os.fsencode) for fields in staged[name]]
    plain_size = 42 + hashlib.new(hash_name).digest_size
    version = 3 if any(len(fields) > plain_size for _, fields in rows) else 2
    entries = (fields + os.fsencode(name) for name, fields in rows)
    body = b"DIRC" + struct.pack("!II", version, len(rows))
    body += b"".join(entry + bytes(8 - len(entry) % 8) for entry in entries)
    return body + hashlib.new(hash_name, body).digest()


def by_git_folder(found: list[Change], *views: GitView) -> dict[str, list[Change]]:
    """Changes outside any git folder are under the empty string."""
    groups: dict[str, list[Change]] = {"": []}
    for change in found:
        folder = change.path.rpartition("/")[0]
        groups.setdefault(max(view.around(folder) for view in views), []).append(change)
    return groups


def git_events(old: GitView, new: GitView, git: str, found: list[Change]) -> Iterator[str]:
    """What the changes in one git folder mean. New objects and a refreshed index mean nothing."""
    names = {change.path.removeprefix(f"{git}/"): change for change in found}
    if bool(old.head(git)) != bool(new.head(git)):
        yield "repository created" if new.head(git) else "repository deleted"
        return
    if any(is_ref(name) for name in names):
        before, after = old.refs(git), new.refs(git)
        for ref in sorted({ref for ref, _ in before.items() ^ after.items()}):
            yield f"{ref}: {_short(before.get(ref))} -> {_short(after.get(ref))}"
    if "index" in names:
        hash_name = old.hash_name(git)
        had, has = old.staged(git, hash_name), new.staged(git, hash_name)
        if had is None or has is None or restaged(had, has):
            yield "index changed"
    if any(name.startswith("objects/") and is_file(change.old) for name, change in names.items()):
        yield "objects removed or repacked"
    for name, (_, was, now) in names.items():
        is_routine = is_ref(name) or name == "index" or name.startswith("objects/")
        if not (is_routine or (now and is_jotting(name)) or is_folder(now or was)):
            yield f"{name} {'changed' if was and now else 'added' if now else 'deleted'}"


def is_ref(name: str) -> bool:
    return name in ("HEAD", "packed-refs", "refs") or name.startswith("refs/")


def is_jotting(name: str) -> bool:
    """Whether git rewrites this file of its folder in passing."""
    jotting = r"logs(/.*)?|(ORIG|FETCH)_HEAD|[A-Z_]+MSG|AUTO_MERGE|gc\..*|info/refs|.*\.lock"
    return name != STASHES and bool(re.fullmatch(jotting, name))


def _short(value: str | None) -> str:
    return "none" if not value else value[5:] if value.startswith("ref: ") else value[:10]

"""Which paths a repository tracks, from its index."""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pinfold.isolation.git.config import Config
from pinfold.isolation.git.reading import read
from pinfold.isolation.git.repository import Repository, repository_at
from pinfold.isolation.paths import scan

_MAX_INDEX = 2**30
_GITLINK = struct.pack("!I", 0o160000)
_EXTENDED = 0x4000


def tracked_among(paths: Iterable[Path], workspace: Path) -> set[Path]:
    """Those that a repository in the workspace tracks, or that hold something that it does."""

    @cache
    def names_in(work_tree: Path) -> list[str]:
        repository = work_tree.is_relative_to(workspace) and repository_at(work_tree, workspace)
        entries = _entries(repository, workspace, having=b"") if repository else ()
        return sorted(f"{name}/" for _, name in entries)

    def tracks(work_tree: Path, path: Path) -> bool:
        names, wanted = names_in(work_tree), f"{path.relative_to(work_tree)}/"
        at = bisect_left(names, wanted)
        return at < len(names) and names[at].startswith(wanted)

    return {path for path in paths if any(tracks(folder, path) for folder in path.parents)}


def tracked_folders_named(name: str, repository: Repository, workspace: Path) -> set[str]:
    """The folders of that name, at any depth, that hold something tracked."""
    found = set()
    for _, path in _entries(repository, workspace, having=os.fsencode(name)):
        if name in path:
            steps = path.split("/")
            found |= {"/".join(steps[: at + 1]) for at, step in enumerate(steps) if step == name}
    return found


def submodules(repository: Repository, workspace: Path) -> list[str]:
    """The folders that `git status` enters as repositories, with or without `.gitmodules`."""
    return [name for mode, name in _entries(repository, workspace, _GITLINK) if mode == _GITLINK]


def _entries(repository: Repository, workspace: Path, having: bytes) -> Iterator[tuple[bytes, str]]:
    for file in scan(repository.git_dir):
        if file.name == "index" or file.name.startswith("sharedindex."):
            index = read(Path(file), workspace, _MAX_INDEX)
            # Version 4 does not spell its names out.
            if index.startswith(b"DIRC") and (having in index or index[7:8] == b"\4"):
                config = Config([repository.common_dir / "config"], workspace)
                hash_size = 32 if config.get("extensions.objectformat") == "sha256" else 20
                # Git stops at a damaged entry too.
                with suppress(ValueError, IndexError, struct.error):
                    for fields, name in parse_index(index, hash_size):
                        yield fields[24:28], name


def parse_index(index: bytes, hash_size: int) -> Iterator[tuple[bytes, str]]:
    """Each entry's fields of fixed size, and its name."""
    version, count = struct.unpack_from("!II", index, 4)
    start, name = 12, b""
    for _ in range(count):
        (flags,) = struct.unpack_from("!H", index, start + 40 + hash_size)
        at = start + 42 + hash_size + (2 if flags & _EXTENDED else 0)
        fields = index[start:at]
        if version == 4:
            # A name is the one before it, less some bytes at its end, and then the rest.
            dropped = index[at] & 0x7F
            while index[at] & 0x80 and dropped < len(index):
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            end = index.index(0, at + 1)
            name, start = (name[: len(name) - dropped] + index[at + 1 : end])[:4096], end + 1
        else:
            end = index.index(0, at)
            name, start = index[at:end], start + (end - start + 8) // 8 * 8
        yield fields, os.fsdecode(name)

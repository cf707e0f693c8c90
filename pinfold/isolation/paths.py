"""How the host looks at paths that a sandbox may have laid traps in."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Access = Literal["hide", "read", "write"]
Rules = Mapping[Path, Access]

_MAX_LINKS = 40
# Installed or generated, and most of the files of a big project.
BULK = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


class Route(NamedTuple):
    real: Path
    links: list[Path]
    """The real place of each link on the way."""


class Stamp(NamedTuple):
    """Differs after any change to a file. Unlike its modification time, this cannot be set back."""

    inode: int
    size: int
    changed_ns: int


def stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_ctime_ns)


def follow(path: Path | str, source: Callable[[str], Path | str] = str) -> Route:
    """As `realpath`, for an absolute path, but it tells which links it took.

    `source` says where on the host a path's content lies, if that is elsewhere.
    """
    real, steps = "/", os.fspath(path).split("/")[::-1]
    links: list[Path] = []
    while steps:
        step = steps.pop()
        if step in ("", "."):
            continue
        place = os.path.dirname(real) if step == ".." else os.path.join(real, step)
        if len(links) < _MAX_LINKS and (target := _target(source(place))):
            links.append(Path(place))
            steps += target.split("/")[::-1]
            real = "/" if target.startswith("/") else real
        else:
            real = place
    return Route(Path(real), links)


def _target(link: Path | str) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None


def is_within(path: Path, folder: Path) -> bool:
    """A faster `is_relative_to`, for what is on the start-up path."""
    return path.parts[: len(folder.parts)] == folder.parts


def deciding(rules: Mapping[Path, object], path: Path) -> Path | None:
    """The deepest of `rules` that is `path` or holds it."""
    if len(rules) > 40:
        return next((place for place in (path, *path.parents) if place in rules), None)
    # Making a path's parents takes longer than comparing it with a few rules.
    parts = path.parts
    return max((place for place in rules if (p := place.parts) == parts[: len(p)]), default=None)


def access_to(rules: Rules, path: Path) -> Access | None:
    place = deciding(rules, path)
    return rules[place] if place else None


def scan(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries; none if it cannot be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def walk(
    root: Path, skipping: frozenset[str] = BULK, depth: float = float("inf")
) -> Iterator[os.DirEntry[str]]:
    """Everything beneath `root`. It enters no link and no folder named in `skipping`."""
    pending = [(os.fspath(root), 1)]
    while pending:
        folder, level = pending.pop()
        for entry in scan(folder):
            yield entry
            if entry.is_dir(follow_symlinks=False) and level < depth and entry.name not in skipping:
                pending.append((entry.path, level + 1))

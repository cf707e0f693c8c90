"""A project's own configuration, read once, so that what loads is exactly what was trusted."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pinfold.isolation.hostfiles import read_inside
from pinfold.isolation.trust import TrustRequest

CONFIG_FOLDERS = (".pinfold", ".pi")
# What can run code on the host or redirect it, and what only reaches the model or the screen.
POWERFUL = ("settings.json", "mcp.json", "extensions", "SYSTEM.md", "APPEND_SYSTEM.md")
TEXT = ("skills", "prompts", "themes")

MAX_FILES = 20_000
MAX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Resources:
    folder: Path
    """The nearest folder with a configuration, from the working folder up to the workspace."""
    config: Path
    """Its `.pinfold`, else its `.pi`. It need not exist."""
    present: tuple[Path, ...]
    files: dict[Path, bytes]
    """Every file of those resources that the host may read."""
    unread: dict[Path, str]
    """The others, with the reason."""

    @property
    def names(self) -> list[str]:
        return [self._name(path) for path in self.present]

    @property
    def powerful(self) -> list[str]:
        return [self._name(path) for path in self.present if path.name in POWERFUL]

    @cached_property
    def request(self) -> TrustRequest:
        import hashlib

        digest = hashlib.sha256()
        for path, content in sorted(self.files.items()):
            digest.update(b"%s\0%d\0" % (os.fsencode(self._name(path)), len(content)) + content)
        return TrustRequest(self.folder, tuple(self.names), digest.hexdigest())

    def _name(self, path: Path) -> str:
        name = str(path).removeprefix(f"{self.folder}/")
        return os.path.relpath(name, self.folder) if name.startswith("/") else name


def read_resources(workspace: Path, cwd: Path, agent_dir: Path) -> Resources:
    upwards = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(workspace)]
    configs = (folder / name for folder in upwards for name in CONFIG_FOLDERS)
    config = next(filter(os.path.isdir, configs), cwd / CONFIG_FOLDERS[0])
    candidates = [config / name for name in (*POWERFUL, *TEXT)]
    candidates += [folder / ".agents" / "skills" for folder in upwards]
    # Run from home, `.pinfold` is the user's own folder and no project's.
    present = tuple(p for p in candidates if p.parent != agent_dir and os.path.lexists(p))

    files: dict[Path, bytes] = {}
    unread: dict[Path, str] = {}
    room = MAX_BYTES
    for count, path in enumerate(_beneath(workspace, present)):
        if count == MAX_FILES:
            unread[path] = f"It and what follows are past the limit of {MAX_FILES:,} files"
            break
        try:
            files[path] = read_inside(workspace, path, room)
            room -= len(files[path])
        except OSError as error:
            unread[path] = error.strerror or str(error)
    return Resources(config.parent, config, present, files, unread)


def _beneath(workspace: Path, roots: tuple[Path, ...]) -> Iterator[Path]:
    """All that is not a folder to enter. Links are entered once, and only inside the workspace."""
    entered: set[str] = set()
    inside = os.path.join(workspace, "")
    pending = [(root, os.path.realpath(root)) for root in reversed(roots)]
    while pending:
        path, place = pending.pop()
        real = os.path.realpath(place) if os.path.islink(place) else place
        if not (os.path.isdir(real) and f"{real}/".startswith(inside) and os.access(real, os.R_OK)):
            yield path
        elif real not in entered:
            entered.add(real)
            names = sorted(os.listdir(real), reverse=True)
            pending += [(path / name, f"{real}/{name}") for name in names]

"""Turns the plan's paths into mounts, and makes the few files that are mounted beside them."""

import hashlib
import os
import re
from pathlib import Path

from pinfold.isolation.backends.docker.engine import Engine, Json
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.mounts import Mount, mounts_of, tracked_masks
from pinfold.isolation.paths import deciding
from pinfold.isolation.plan import Plan
from pinfold.locations import cache_dir


class Mounts:
    def __init__(self, engine: Engine) -> None:
        # JSON has no room for bytes that are not UTF-8. Podman joins a mount's fields with commas
        # and parses them again, so a name that a sandbox chose could add fields of its own.
        self._unsafe = re.compile("[\udc80-\udcff" + (',"\r\n]' if engine.is_podman else "]"))
        self.binds: list[Json] = []
        self.tmpfs: dict[str, str] = {}

    def bind(self, source: Path, target: Path | str, *, read_only: bool) -> None:
        for path in map(str, (target, source)):
            if found := self._unsafe.search(path):
                raise SandboxUnavailable(
                    f"This engine cannot mount {path!r}, because of the {found[0]!r}. Rename it."
                )
        # Unlike the older `Binds`, this form does not let Docker create a source that is missing.
        self._free(str(target))
        self.binds.append(
            {"Type": "bind", "Source": str(source), "Target": str(target), "ReadOnly": read_only}
        )

    def text(self, content: str, target: Path | str) -> None:
        self.bind(stored(content), target, read_only=True)

    def temporary(self, target: str, size: int) -> None:
        self.tmpfs[target] = f"rw,exec,nosuid,nodev,mode=1777,size={size}"

    def add_paths(self, plan: Plan, image_volumes: list[str]) -> None:
        mounts = mounts_of(plan)
        # The engine puts a new volume on each VOLUME of the image that has no mount of its own.
        for volume in map(Path, image_volumes):
            if around := deciding(mounts, volume):
                if around != volume and not (volume.is_dir() and volume.resolve() == volume):
                    raise SandboxUnavailable(
                        f"The image declares a VOLUME at {volume}, which the engine would create "
                        f"inside {around}. Make that folder yourself, or use another image."
                    )
                mounts[volume] = mounts[around]
        tracked = tracked_masks(mounts, plan.workspace)
        for path, mount in mounts.items():
            if mount != "hide":
                self.bind(plan.source(path), path, read_only=mount == "read")
            elif path in tracked:
                self.bind(_sealed(is_folder=path.is_dir()), path, read_only=True)
            elif path.is_dir():
                # Not a tmpfs, into which Podman would copy what it covers.
                self.bind(_mask(path, mounts), path, read_only=True)
            else:
                self.text("", path)

    def _free(self, target: str) -> None:
        """The plan may name a path, such as /tmp, that would otherwise be the sandbox's own."""
        self.tmpfs.pop(target, None)
        self.binds = [bind for bind in self.binds if bind["Target"] != target]


def cache_path(key: str) -> Path:
    folder = cache_dir() / "docker"
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve() / hashlib.sha256(os.fsencode(key)).hexdigest()[:24]


def stored(content: str) -> Path:
    """A file in the cache with this content."""
    path = cache_path(content)
    if not path.exists():
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        draft.write_text(content)
        draft.replace(path)
    return path


def _sealed(*, is_folder: bool) -> Path:
    """An empty file or folder that nobody can open."""
    path = cache_path(f"sealed {is_folder}")
    (path.mkdir if is_folder else path.touch)(0, exist_ok=True)
    return path


def _mask(hidden: Path, mounts: dict[Path, Mount]) -> Path:
    """A folder that is empty but for the places of what is mounted inside `hidden`."""
    inner = [path for path in mounts if deciding(mounts, path.parent) == hidden != path]
    places = {str(path.relative_to(hidden)): path.is_dir() for path in inner}
    mask = cache_path(f"mask {places}")
    mask.mkdir(exist_ok=True)
    for name, is_folder in places.items():
        place = mask / name
        place.parent.mkdir(parents=True, exist_ok=True)
        (place.mkdir if is_folder else place.touch)(exist_ok=True)
    return mask

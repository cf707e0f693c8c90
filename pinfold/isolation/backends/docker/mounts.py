"""Turns the plan's paths into mounts, and makes the few files that are mounted beside them."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from pinfold.isolation.backends.docker.engine import Json
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Access
from pinfold.locations import cache_dir


class Mounts:
    def __init__(self) -> None:
        self.binds: list[Json] = []
        self.tmpfs: dict[str, str] = {}

    def bind(self, source: Path, target: Path | str, *, read_only: bool) -> None:
        # Unlike the older `Binds`, this form never creates a source that is missing.
        self._free(str(target))
        self.binds.append(
            {"Type": "bind", "Source": str(source), "Target": str(target), "ReadOnly": read_only}
        )

    def text(self, content: str, target: Path | str) -> None:
        self.bind(stored(content), target, read_only=True)

    def temporary(self, target: str, size: int) -> None:
        self.tmpfs[target] = f"rw,exec,nosuid,nodev,mode=1777,size={size}"

    def add_paths(self, paths: Mapping[Path, Access], image_volumes: list[str]) -> None:
        """Mount what exists of `paths`. A mount on anything else would leave a placeholder."""
        mounted: dict[Path, Access] = {}
        for path, access in sorted(_with_volumes_covered(paths, image_volumes).items()):
            around = _innermost(path, mounted)
            is_visible = around is not None and mounted[around] != "hide"
            if not os.path.lexists(path) or (access == "hide" and not is_visible):
                continue
            if path.resolve() != path:
                # The plan is older than this start, and an earlier sandbox may have been here.
                raise SandboxUnavailable(
                    f"{path} now leads through a symbolic link, so it is not mounted. "
                    "Check what made that link, then start Pinfold again."
                )
            if around and mounted[around] == "write" and access != "write":
                # A folder that is a mount cannot be renamed, with what is protected in it.
                for folder in reversed(path.relative_to(around).parents[:-1]):
                    self._add(around / folder, "write")
                    mounted[around / folder] = "write"
            self._add(path, access)
            mounted[path] = access

    def _add(self, path: Path, access: Access) -> None:
        if access != "hide":
            self.bind(path, path, read_only=access == "read")
        elif path.is_dir():
            self.tmpfs[str(path)] = "ro,mode=755"
        else:
            self.text("", path)

    def _free(self, target: str) -> None:
        """The plan may name a path, such as /tmp, that would otherwise be the sandbox's own."""
        self.tmpfs.pop(target, None)
        self.binds = [bind for bind in self.binds if bind["Target"] != target]


def stored(content: str) -> Path:
    """A file in the cache with this content."""
    data = content.encode()
    path = cache_dir() / "docker" / hashlib.sha256(data).hexdigest()[:24]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        draft.write_bytes(data)
        draft.replace(path)
    return path.resolve()


def _with_volumes_covered(paths: Mapping[Path, Access], volumes: list[str]) -> dict[Path, Access]:
    """The engine puts a new volume on each VOLUME of the image that has no mount of its own."""
    covered = dict(paths)
    for volume in map(Path, volumes):
        if around := _innermost(volume, paths):
            if paths[around] == "hide" or not volume.is_dir():
                raise SandboxUnavailable(
                    f"The image declares a VOLUME at {volume}, which the engine would create "
                    f"inside {around}. Make that folder yourself, or use another image."
                )
            covered.setdefault(volume, paths[around])
    return covered


def _innermost(path: Path, rules: Mapping[Path, Access]) -> Path | None:
    return next((folder for folder in path.parents if folder in rules), None)

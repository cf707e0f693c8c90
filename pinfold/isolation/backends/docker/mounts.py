"""Turns the plan's paths into mounts, and makes the few files that are mounted beside them."""

import hashlib
import os
from pathlib import Path

from pinfold.isolation.backends.docker.engine import Json
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.mounts import mounts_of
from pinfold.isolation.paths import Rules, deciding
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

    def add_paths(self, rules: Rules, image_volumes: list[str]) -> None:
        mounts = mounts_of(rules)
        # The engine puts a new volume on each VOLUME of the image that has no mount of its own.
        for volume in map(Path, image_volumes):
            if around := deciding(mounts, volume):
                if around != volume and not (volume.is_dir() and volume.resolve() == volume):
                    raise SandboxUnavailable(
                        f"The image declares a VOLUME at {volume}, which the engine would create "
                        f"inside {around}. Make that folder yourself, or use another image."
                    )
                mounts[volume] = mounts[around]
        for path, mount in mounts.items():
            if mount != "hide":
                self.bind(path, path, read_only=mount == "read")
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

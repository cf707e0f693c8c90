"""The volume through which every container gets our Python and ripgrep."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pinfold.isolation.backends.docker.engine import Json

if TYPE_CHECKING:
    from docker import APIClient

LABEL = "pinfold.role"
"""On our containers and volumes, and on the build stage that the runtime image leaves."""

# The programs are linked to this place when the runtime image is built.
MOUNT_POINT = "/.pinfold"
PYTHON = f"{MOUNT_POINT}/runtime/bin/python3"
INIT = f"{MOUNT_POINT}/runtime/init.py"
RIPGREP = f"{MOUNT_POINT}/runtime/bin/rg"


def cause_of_end(stderr: bytes, memory: int) -> str:
    """Put into words what a container wrote, the last line of which is from `init.py`."""
    said = stderr.decode(errors="replace")
    # Podman may add a complaint of its own, about input that it could not deliver.
    report = re.fullmatch(r"(.*)\n(out-of-memory|-?\d+)(?:Error: .*)?", said, re.DOTALL)
    if not report:
        return said.strip() or "its container or the engine was stopped from outside"
    before, ending = report[1].strip(), report[2]
    if ending == "out-of-memory":
        return f"it ran out of its {memory >> 20} MiB of memory (see --memory)"
    how = "was killed" if ending == "-9" else f"ended with code {ending}"
    return f"its worker {how}" + (f" ({before})" if before else "")


@dataclass(frozen=True)
class Runtime:
    image_id: str

    @property
    def volume(self) -> str:
        return "pinfold-runtime-" + self.image_id.removeprefix("sha256:")[:12]

    def mount(self, target: str = MOUNT_POINT, *, read_only: bool = True) -> Json:
        # Without NoCopy, the engine would fill an empty volume from the user's image.
        options = {"NoCopy": True, "Labels": {LABEL: "runtime"}}
        return {
            "Type": "volume",
            "Source": self.volume,
            "Target": target,
            "ReadOnly": read_only,
            "VolumeOptions": options,
        }

    def has_volume(self, api: "APIClient") -> bool:
        from docker.errors import NotFound

        try:
            return bool(api.inspect_volume(self.volume))
        except NotFound:
            return False

    def filler_config(self) -> Json:
        """A container that runs the image's `fill.py`."""
        return {
            "Image": self.image_id,
            "Labels": {LABEL: "sandbox"},
            "NetworkDisabled": True,
            "HostConfig": {
                "Mounts": [self.mount("/volume", read_only=False)],
                "NetworkMode": "none",
                "CapDrop": ["ALL"],
                "SecurityOpt": ["label=disable"],
                "UsernsMode": "host",
                "LogConfig": {"Type": "json-file"},
            },
        }

"""The volume through which every container gets our Python and ripgrep."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pinfold.isolation.backends.containers import MOUNT_POINT
from pinfold.isolation.backends.docker.engine import Json

if TYPE_CHECKING:
    from docker import APIClient

LABEL = "pinfold.role"
"""On our containers and volumes, and on the build stage that the runtime image leaves."""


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

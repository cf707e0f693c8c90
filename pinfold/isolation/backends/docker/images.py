"""Builds Pinfold's own images, and pulls the user's."""

import hashlib
import os
import re
import textwrap
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.isolation.backends.docker.engine import Json, explanation
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.locations import bundled, cache_dir

if TYPE_CHECKING:
    from docker import APIClient

DEFAULT_BASE = "node:24-bookworm-slim"

Report = Callable[[str], None]


@dataclass(frozen=True)
class Recipe:
    """A folder of `images/`."""

    name: str

    @property
    def folder(self) -> Path:
        return bundled("images") / self.name

    @property
    def repository(self) -> str:
        return f"pinfold-{self.name}"

    @property
    def tag(self) -> str:
        """Changes with the recipe, so that no version of Pinfold takes another's image."""
        digest = hashlib.sha256()
        for path in sorted(self.folder.iterdir()):
            if path.is_file():
                digest.update(path.read_bytes())
        return f"{self.repository}:{digest.hexdigest()[:12]}"

    def has_outdated(self, tag: str) -> bool:
        """Whether another version of this recipe gave the tag. Podman puts a host before it."""
        ours = re.search(rf"(?:^|^localhost/|/library/)({self.repository}:[0-9a-f]{{12}})$", tag)
        return ours is not None and ours[1] != self.tag


SANDBOX, RUNTIME, CI = Recipe("sandbox"), Recipe("runtime"), Recipe("ci")


@dataclass(frozen=True)
class Builder:
    api: "APIClient"
    report: Report
    """Hears of each step. It may raise, to give the work up."""
    base: str | None = None
    network: str | None = None

    def provide(self, recipe: Recipe) -> Json:
        """Describe the recipe's image, after building it if it is not there."""
        if image := inspect_image(self.api, recipe.tag):
            return image
        with self._turn():
            if not inspect_image(self.api, recipe.tag):
                self.report(f"Building {recipe.repository}, which is needed only once.")
                self.build(recipe)
        return dict(self.api.inspect_image(recipe.tag))

    def build(self, recipe: Recipe) -> None:
        base = self.base or os.environ.get("PINFOLD_IMAGE_BASE") or DEFAULT_BASE
        self.build_folder(recipe.folder, recipe.tag, base)
        self.api.tag(recipe.tag, recipe.repository, "latest")

    def build_folder(self, folder: Path, tag: str, base: str) -> None:
        """Build the Dockerfile there, which starts from its argument BASE."""
        events = self.api.build(
            str(folder),
            tag=tag,
            buildargs={"BASE": base},
            network_mode=self.network or os.environ.get("PINFOLD_IMAGE_NETWORK") or None,
            rm=True,
            forcerm=True,
            decode=True,
        )
        recent: deque[str] = deque(maxlen=12)
        for event in events:
            lines = [line for line in event.get("stream", "").splitlines() if line.strip()]
            recent.extend(lines)
            if "error" in event:
                raise SandboxUnavailable(
                    "\n".join([f"Building {tag} from {base} failed:", *recent, event["error"]])
                    + "\nThe base must be an image of Debian or Ubuntu, and the build needs the "
                    "network. `pinfold image build --base IMAGE --network MODE` sets both."
                )
            for line in lines:
                if line.lower().startswith(("step ", "fetched ", "[")):
                    self.report(f"{tag.rsplit(':', 1)[0]}: {textwrap.shorten(line, 72)}")
            self._report_layer(base, event)

    def pull(self, name: str) -> Json:
        """Describe the image, after pulling it if it is not there."""
        from docker.errors import APIError

        if image := inspect_image(self.api, name):
            return image
        self.report(f"Pulling the image {name}.")
        try:
            for event in self.api.pull(name, stream=True, decode=True):
                if "error" in event:
                    raise APIError(event["error"], explanation=event["error"])
                self._report_layer(name, event)
        except APIError as error:
            raise SandboxUnavailable(
                f"The image {name} is not on this engine, and pulling it failed: "
                f"{explanation(error)}\nCheck its name, and `docker login` if it is private."
            ) from error
        return dict(self.api.inspect_image(name))

    def _report_layer(self, name: str, event: Json) -> None:
        if event.get("status") in ("Download complete", "Pull complete"):
            self.report(f"{name}: layer {event.get('id')}: {event['status'].lower()}")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Keep a second first run from doing the same build beside ours."""
        from filelock import FileLock, Timeout

        lock = FileLock(cache_dir() / "docker" / "build.lock")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=10)
            except Timeout:
                self.report("Waiting for another Pinfold to finish building an image.")
        try:
            yield
        finally:
            lock.release()


def inspect_image(api: "APIClient", name: str) -> Json | None:
    from docker.errors import NotFound

    try:
        return dict(api.inspect_image(name))
    except NotFound:
        return None

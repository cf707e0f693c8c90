"""Removes what Pinfold has left on an engine and no longer needs."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.isolation.backends.docker.engine import find_engine
from pinfold.isolation.backends.docker.images import RUNTIME, SANDBOX, inspect_image
from pinfold.isolation.backends.docker.runtime import LABEL, Runtime
from pinfold.isolation.errors import SandboxUnavailable

if TYPE_CHECKING:
    from docker import APIClient

# A container that is younger than this may be about to start.
_SECONDS_TO_START = 60


def prune() -> list[str]:
    """Remove stopped containers and outdated volumes and images, and return a line for each.

    What a running sandbox uses stays. Where no engine can be used, there is nothing to remove.
    """
    try:
        engine = find_engine()
    except SandboxUnavailable:
        return []
    from docker.errors import APIError

    removed = []
    with engine.client() as api:
        for description, remove in _leftovers(api):
            try:
                remove()
            except APIError:
                continue  # It is in use, or has gone by itself.
            removed.append(description)
    return removed


def runs_for(workspace: Path) -> bool:
    with find_engine().client() as api:
        return bool(api.containers(filters={"label": f"pinfold.workspace={workspace}"}))


def _leftovers(api: "APIClient") -> Iterator[tuple[str, Callable[[], object]]]:
    for container in api.containers(all=True, filters={"label": f"{LABEL}=sandbox"}):
        is_new = time.time() - container["Created"] < _SECONDS_TO_START
        if container["State"] != "running" and not is_new:
            name = container["Names"][0].lstrip("/")
            yield f"container {name}", partial(api.remove_container, name, v=True)

    current = inspect_image(api, RUNTIME.tag)
    for volume in api.volumes({"label": f"{LABEL}=runtime"})["Volumes"] or ():
        if not current or volume["Name"] != Runtime(current["Id"]).volume:
            yield f"volume {volume['Name']}", partial(api.remove_volume, volume["Name"])

    for recipe in (SANDBOX, RUNTIME):
        for image in api.images(recipe.repository):
            for tag in image["RepoTags"] or ():
                if recipe.has_outdated(tag):
                    yield f"image {tag}", partial(api.remove_image, tag)
    for image in api.images(filters={"dangling": True, "label": f"{LABEL}=build"}):
        short_id = image["Id"].removeprefix("sha256:")[:12]
        yield f"image {short_id}", partial(api.remove_image, image["Id"])

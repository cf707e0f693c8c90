"""How the tests open each backend, and why they must skip one."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from pinfold.isolation import SandboxUnavailable, open_sandbox

ALL = ["wasm", "host", "bwrap", "docker"]
WITH_SHELL = ["host", "bwrap", "docker"]
CONFINED = ["wasm", "bwrap", "docker"]
CONFINED_WITH_SHELL = ["bwrap", "docker"]


def options_for(name):
    """Arguments for `open_sandbox`. Skips the test where this backend cannot run."""
    if name == "docker":
        from tests.support.engine import default_image

        return {"backend": name, "image": default_image()}
    if reason := _obstacle(name):
        pytest.skip(f"{name}: {reason}")
    return {"backend": name}


def flags_for(options):
    """The same choice, for the command line."""
    image = ["--image", options["image"]] if "image" in options else []
    return ["--sandbox", options["backend"], *image]


@cache
def _obstacle(name):
    async def attempt():
        with tempfile.TemporaryDirectory() as folder:
            async with open_sandbox(name, workspace=folder):
                return

    try:
        # The first to ask may be an async test, whose thread already has a loop.
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, attempt()).result()
    except SandboxUnavailable as error:
        return str(error)
    return None

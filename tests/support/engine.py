"""The container engine and the images that the tests use.

The engine is the one that Pinfold itself would find. Missing images are built, from
PINFOLD_IMAGE_BASE and with PINFOLD_IMAGE_NETWORK if those are set.
"""

import hashlib
import signal
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from pinfold.isolation import SandboxUnavailable
from pinfold.isolation.backends.docker.engine import find_engine
from pinfold.isolation.backends.docker.images import RUNTIME, SANDBOX, Builder, inspect_image


def engine():
    """Skips the test if there is none."""
    found = _engine_or_obstacle()
    if isinstance(found, str):
        pytest.skip(f"docker: {found}")
    return found


@cache
def default_image():
    """The name of Pinfold's default image. Skips the test if there is no engine."""
    with builder() as images:
        images.provide(RUNTIME)
        images.provide(SANDBOX)
    return SANDBOX.tag


def image_from(dockerfile):
    """The name of an image built from these lines, in which $BASE is the default image."""
    base = default_image()
    tag = f"pinfold-test:{hashlib.sha256((base + dockerfile).encode()).hexdigest()[:12]}"
    with builder() as images, tempfile.TemporaryDirectory() as folder:
        if not inspect_image(images.api, tag):
            Path(folder, "Dockerfile").write_text(f"ARG BASE\n{dockerfile}")
            images.build_folder(Path(folder), tag, base)
    return tag


@contextmanager
def builder():
    """Builds images, in time that does not count towards the test's own limit."""
    with engine().client() as api:
        timer = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            yield Builder(api, print)
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)


@cache
def _engine_or_obstacle():
    try:
        return find_engine()
    except SandboxUnavailable as error:
        return str(error)

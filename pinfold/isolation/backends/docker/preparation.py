"""The check: everything that has to be so before a container can start."""

import os
import socket
import uuid
from pathlib import Path

from pinfold.isolation.backends.containers import PYTHON
from pinfold.isolation.backends.docker.config import Blueprint, check_limits
from pinfold.isolation.backends.docker.container import created, fill_volume
from pinfold.isolation.backends.docker.engine import Engine, explanation, find_engine
from pinfold.isolation.backends.docker.images import (
    RUNTIME,
    SANDBOX,
    Builder,
    Report,
    inspect_image,
)
from pinfold.isolation.backends.docker.mounts import Mounts, cache_path
from pinfold.isolation.backends.docker.runtime import LABEL, Runtime
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Plan

_LOOK = """\
import os, sys
open(sys.argv[1])
for path in sys.argv[2:]:
    try:
        os.lstat(path)
    except PermissionError:
        pass
"""


def prepare(plan: Plan, report: Report, *, may_build: bool) -> Blueprint:
    engine = find_engine()
    check_limits(engine, plan)
    with engine.client() as api:
        needed = (plan.image or SANDBOX.tag, RUNTIME.tag)
        if not may_build and not all(inspect_image(api, name) for name in needed):
            raise SandboxUnavailable("Its images are not built yet. Run `pinfold image build`.")
        builder = Builder(api, report)
        # A misspelt name should fail before anything is built.
        image = builder.pull(plan.image) if plan.image else None
        runtime = Runtime(builder.provide(RUNTIME)["Id"])
        is_remote = not _shares_files(engine, runtime, plan.workspace)
        image = image or builder.provide(SANDBOX)
        if not runtime.has_volume(api):
            fill_volume(engine, runtime)
    return Blueprint(engine, runtime, image, plan, is_remote)


def _shares_files(engine: Engine, runtime: Runtime, workspace: Path) -> bool:
    """An engine in a virtual machine may share our files. One on another machine does not."""
    from docker.errors import APIError

    if engine.address.startswith("ssh://"):
        return False
    # A virtual machine shares folder by folder. An engine with our name is asked only once.
    is_here = engine.info.get("Name") == socket.gethostname()
    identity = (engine.address, engine.info.get("Name"), engine.info.get("DockerRootDir"))
    passed = cache_path(f"{identity} sees {'us' if is_here else workspace}")
    if passed.exists():
        return True
    mounts = Mounts(engine)
    samples = ["/proof"]
    mounts.text(f"{socket.gethostname()} {uuid.getnode()}", "/proof")
    if not is_here:
        mounts.bind(workspace, "/workspace", read_only=True)
        # Podman makes an empty folder for a source that it lacks, so look inside.
        samples += [f"/workspace/{name}" for name in os.listdir(workspace)[:1]]
    config = {
        "Image": runtime.image_id,
        "Entrypoint": [PYTHON, "-I", "-S", "-c", _LOOK, *samples],
        "Labels": {LABEL: "sandbox"},
        "HostConfig": {
            "Mounts": mounts.binds,
            "NetworkMode": "none",
            "SecurityOpt": ["label=disable"],
            "UsernsMode": "host",
        },
    }
    with engine.client() as api:
        try:
            with created(engine, api, config) as name:
                api.start(name)
                failed = api.wait(name)["StatusCode"]
        except APIError as error:
            if "bind source path does not exist" not in explanation(error):
                raise
            return False
    if not failed:
        passed.touch()
    return not failed

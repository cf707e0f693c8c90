"""A sandbox on an engine that shares no files with us: a courier's container, and the worker's."""

import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

from pinfold.isolation.backends.base import Started
from pinfold.isolation.backends.containers import PYTHON
from pinfold.isolation.backends.docker.config import Blueprint, Courier
from pinfold.isolation.backends.docker.container import attach, created, running_worker
from pinfold.isolation.backends.docker.engine import Json
from pinfold.isolation.backends.docker.runtime import LABEL
from pinfold.isolation.backends.docker.stream import Demultiplexer
from pinfold.isolation.backends.threads import to_the_end
from pinfold.isolation.bootstrap import WORKER_ARGUMENTS
from pinfold.isolation.mirror.companion import Mirror
from pinfold.isolation.mirror.exchange import PATIENCE, Exchange
from pinfold.isolation.mirror.layout import VOLUME, Layout


@asynccontextmanager
async def remote_worker(blueprint: Blueprint, mirror: Mirror) -> AsyncIterator[Started]:
    layout = Layout(blueprint.plan, blueprint.account, blueprint.texts())
    held = ExitStack()
    try:
        connection, courier = await to_the_end(lambda: _start_courier(blueprint, layout, held))
        unwrap = Demultiplexer().feed
        async with (
            mirror.through(Exchange(blueprint.plan, layout, connection, unwrap, patience=PATIENCE)),
            running_worker(replace(blueprint, courier=courier)) as worker,
        ):

            async def last_words() -> str:
                return await mirror.with_losses(await worker.last_words())

            yield replace(worker, last_words=last_words)
    finally:
        await to_the_end(held.close)


def _start_courier(
    blueprint: Blueprint, layout: Layout, held: ExitStack
) -> tuple[socket.socket, Courier]:
    with blueprint.engine.client() as api:
        name = held.enter_context(created(blueprint.engine, api, _config(blueprint, layout)))
        connection = held.enter_context(attach(api, name))
        api.start(name)
        (volume,) = (mount["Source"] for mount in api.inspect_container(name)["Mounts"])
    # Only the newest engines can mount a part of a volume, but all can mount it by its path.
    parts = [part._replace(stored=f"{volume}/{part.stored}") for part in layout.parts]
    return connection, Courier(name, parts)


def _config(blueprint: Blueprint, layout: Layout) -> Json:
    host_config: Json = {
        # This takes the volume along, since it has no name.
        "AutoRemove": True,
        "Mounts": [{"Type": "volume", "Target": VOLUME}],
        # To hand the volume to the sandbox's user and become that user, before anything is read.
        "CapDrop": ["ALL"],
        "CapAdd": ["CHOWN", "SETUID", "SETGID"] if blueprint.account.uid else [],
        "SecurityOpt": ["no-new-privileges", "label=disable"],
        "ReadonlyRootfs": True,
        "NetworkMode": "none",
        "Init": False,
        "LogConfig": {"Type": "none"},
    }
    if blueprint.engine.has_option("userns"):
        host_config["UsernsMode"] = "host"
    return {
        "Image": blueprint.runtime.image_id,
        "Entrypoint": [*layout.preparing(), PYTHON, *WORKER_ARGUMENTS],
        "Labels": {LABEL: "sandbox", "pinfold.courier": str(blueprint.plan.workspace)},
        "NetworkDisabled": True,
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout"), True),
        "HostConfig": host_config,
    }

"""The bridge between the event loop and the engine's blocking SDK."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.docker.config import HOME, TEMPORARY, Blueprint
from pinfold.isolation.backends.docker.container import Container
from pinfold.isolation.backends.docker.preparation import prepare
from pinfold.isolation.backends.docker.runtime import RIPGREP, cause_of_end
from pinfold.isolation.backends.docker.stream import Demultiplexer
from pinfold.isolation.backends.threads import in_thread, to_the_end
from pinfold.isolation.plan import Notice, Plan


class DockerBackend(Backend):
    name = "docker"
    takes_copy = True

    def __init__(self) -> None:
        self._checked: Blueprint | None = None

    async def check(self, plan: Plan) -> None:
        """On first use this also builds or pulls the images, with notices of its progress."""
        self._checked = await _prepare(plan, may_build=True)

    async def check_unasked(self, plan: Plan) -> None:
        self._checked = await _prepare(plan, may_build=False)

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        blueprint = self._checked
        if blueprint is None or blueprint.plan is not plan:
            blueprint = await _prepare(plan, may_build=True)
        container, stream = Container(blueprint), Demultiplexer()

        async def last_words() -> str:
            return cause_of_end(stream.complaints, blueprint.memory())

        try:
            yield Started(
                await to_the_end(container.start),
                RIPGREP,
                last_words,
                private=(*TEMPORARY, HOME),
                environment=blueprint.environment(),
                unwrap=stream.feed,
            )
        finally:
            await to_the_end(container.close)


async def _prepare(plan: Plan, *, may_build: bool) -> Blueprint:
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def report(message: str) -> None:
        if abandoned.is_set():
            raise InterruptedError("Nobody waits for this image any more")
        loop.call_soon_threadsafe(plan.notify, Notice("progress", message))

    try:
        return await in_thread(lambda: prepare(plan, report, may_build=may_build))
    finally:
        abandoned.set()

"""The bridge between the event loop and the engine's blocking SDK."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import TypeVar

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.docker.config import HOME, TEMPORARY, Blueprint
from pinfold.isolation.backends.docker.container import Container
from pinfold.isolation.backends.docker.preparation import prepare
from pinfold.isolation.backends.docker.runtime import RIPGREP
from pinfold.isolation.backends.docker.stream import Demultiplexer
from pinfold.isolation.plan import Notice, Plan

T = TypeVar("T")


class DockerBackend(Backend):
    name = "docker"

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
            complaints = stream.complaints.decode(errors="replace").strip()
            return await _in_thread(lambda: container.cause_of_end(complaints))

        try:
            yield Started(
                await _to_the_end(container.start),
                RIPGREP,
                last_words,
                private=(*TEMPORARY, HOME),
                environment=blueprint.environment(),
                unwrap=stream.feed,
            )
        finally:
            await _to_the_end(container.close)


async def _prepare(plan: Plan, *, may_build: bool) -> Blueprint:
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def report(message: str) -> None:
        if abandoned.is_set():
            raise InterruptedError("Nobody waits for this image any more")
        loop.call_soon_threadsafe(plan.notify, Notice("progress", message))

    try:
        return await _in_thread(lambda: prepare(plan, report, may_build=may_build))
    finally:
        abandoned.set()


def _in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Unlike `asyncio.to_thread`, this does not keep the program from leaving during a build."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="pinfold-docker", daemon=True).start()
    return asyncio.wrap_future(outcome)


async def _to_the_end(work: Callable[[], T]) -> T:
    """Put a cancellation off until the engine has answered: only then is it clear what exists."""
    outcome, cancellation = _in_thread(work), None
    while not outcome.done():
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from outcome.exception()
    return outcome.result()

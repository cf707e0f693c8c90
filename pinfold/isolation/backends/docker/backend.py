"""The bridge between the event loop and the engine's blocking SDK."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.docker.config import Blueprint
from pinfold.isolation.backends.docker.container import running_worker
from pinfold.isolation.backends.docker.leftovers import runs_for
from pinfold.isolation.backends.docker.preparation import prepare
from pinfold.isolation.backends.threads import in_thread
from pinfold.isolation.companion import Companion
from pinfold.isolation.plan import Notice, Plan

if TYPE_CHECKING:
    from pinfold.isolation.mirror.companion import Mirrors


class DockerBackend(Backend):
    name = "docker"
    takes_copy = True

    def __init__(self) -> None:
        self._checked: Blueprint | None = None

    async def check(self, plan: Plan) -> None:
        """On first use this also builds or pulls the images, with notices of its progress."""
        await self._check(plan, may_build=True)

    async def check_unasked(self, plan: Plan) -> None:
        await self._check(plan, may_build=False)

    def companions(self, plan: Plan) -> list[Companion]:
        return [self._mirrors.add(plan, "The Docker engine")] if self.is_remote else []

    async def has_survivors(self, plan: Plan) -> bool:
        return self.is_remote and await in_thread(lambda: runs_for(plan.workspace))

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        blueprint = self._checked
        if blueprint is None or _wishes(blueprint.plan) != _wishes(plan):
            blueprint = await _prepare(plan, may_build=True)
        blueprint = replace(blueprint, plan=plan, is_remote=self.is_remote)
        if self.is_remote:
            from pinfold.isolation.backends.docker.remote import remote_worker

            starting = remote_worker(blueprint, self._mirrors.of(plan))
        else:
            starting = running_worker(blueprint)
        async with starting as started:
            yield started

    async def _check(self, plan: Plan, *, may_build: bool) -> None:
        self._checked = await _prepare(plan, may_build=may_build)
        if self._checked.is_remote:
            from pinfold.isolation.mirror.layout import refuse_writes_elsewhere

            refuse_writes_elsewhere(plan)
            self.is_remote = True

    @cached_property
    def _mirrors(self) -> "Mirrors":
        from pinfold.isolation.mirror.companion import Mirrors

        return Mirrors()


def _wishes(plan: Plan) -> object:
    """All of a plan that the check depends on."""
    return plan.workspace, plan.policy, plan.image, plan.runtime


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

"""Keeps one worker alive for a sandbox: starts it, replaces it when it is lost, and ends it."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.companion import Companion
from pinfold.isolation.denials import explain
from pinfold.isolation.errors import SandboxError, SandboxLost, SandboxUnavailable
from pinfold.isolation.link import Link
from pinfold.isolation.plan import Plan

START_TIMEOUT = 60.0


class Facts(NamedTuple):
    """What the worker found inside. Paths are the sandbox's."""

    shell: str | None
    """`bash`, else `sh`."""
    powershell: str | None
    scratch: str
    """A private folder, which goes when the worker does."""
    home: str | None
    path: str
    """The `PATH` of commands."""


class Worker(NamedTuple):
    link: Link
    facts: Facts


class Supervisor:
    def __init__(self, backend: Backend, plan: Plan, companions: Sequence[Companion]) -> None:
        self._backend, self._plan, self._companions = backend, plan, companions
        self._life: asyncio.Task[None] | None = None
        self._worker: Worker | None = None
        self._failure: Exception | None = None
        self._settled = asyncio.Event()
        self._closed = False

    @property
    def is_idle(self) -> bool:
        link = self._worker and self._worker.link
        return not link or link.disconnected.done() or link.is_idle

    def launch(self) -> None:
        self._worker = self._failure = None
        self._settled = asyncio.Event()
        self._life = asyncio.create_task(self._live(self._settled))

    async def worker(self) -> Worker:
        """The running worker; a new one if the last is gone."""
        while not self._closed:
            if not self._settled.is_set():
                await self._settled.wait()
                if self._failure:
                    raise self._failure
            elif self._worker and not self._worker.link.disconnected.done():
                return self._worker
            elif self._life and not self._life.done():
                await asyncio.wait([self._life])
            else:
                self.launch()
        raise SandboxError("The sandbox is closed.")

    async def close(self) -> None:
        self._closed = True
        if self._life is None:
            return
        if self._worker:
            self._worker.link.cut("it was closed")
        else:
            self._life.cancel()
        await asyncio.wait([self._life])
        self._settled.set()
        if not self._life.cancelled():
            self._life.result()

    async def _live(self, settled: asyncio.Event) -> None:
        try:
            async with AsyncExitStack() as stack:
                started = await stack.enter_async_context(self._backend.start(self._plan))
                link = await self._connect(started)
                watch = asyncio.create_task(self._watch(link, started))
                stack.push_async_callback(asyncio.wait, [watch])
                stack.callback(link.cut, "it was closed")
                worker = Worker(link, await self._set_up(link, started))
                for companion in self._companions:
                    await stack.enter_async_context(companion.accompany(worker))
                self._worker = worker
                settled.set()
                await asyncio.wait([watch])
        except Exception as error:
            if settled.is_set():
                raise
            self._failure = self._unavailable(error)
        finally:
            settled.set()

    async def _connect(self, started: Started) -> Link:
        make_link = partial(Link, partial(explain, self._plan), started.unwrap)
        _, link = await asyncio.get_running_loop().create_connection(
            make_link, sock=started.connection
        )
        return link

    async def _set_up(self, link: Link, started: Started) -> Facts:
        rules = dict.fromkeys(started.private, "write")
        rules |= {str(path): access for path, access in self._plan.paths.items()}
        # A sandbox that runs commands has mounts, which put the copy in its place.
        sources = {} if self._backend.runs_commands else self._plan.sources
        async with asyncio.timeout(START_TIMEOUT):
            found = await link.ask(
                "set_up",
                dict,
                # Where everything is allowed, a rule could only forbid what commands can do.
                rules={} if started.elsewhere == "write" else rules,
                sources={str(inside): str(source) for inside, source in sources.items()},
                elsewhere=started.elsewhere,
                environment={**started.environment, **self._plan.environment},
                ripgrep=started.ripgrep,
                runs_commands=self._backend.runs_commands,
            )
        return Facts(**found)

    async def _watch(self, link: Link, started: Started) -> None:
        reason = await link.disconnected
        try:
            reason = reason or await started.last_words()
        finally:
            link.fail_everything(reason or "its connection closed")

    def _unavailable(self, error: Exception) -> Exception:
        if isinstance(error, SandboxUnavailable) or not isinstance(error, OSError):
            return error
        cause = error.cause if isinstance(error, SandboxLost) else str(error) or "it timed out"
        return SandboxUnavailable(f"The {self._backend.name} sandbox did not start: {cause}")

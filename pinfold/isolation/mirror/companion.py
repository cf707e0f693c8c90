"""Says when files travel, and tells the user and the model what a lost sandbox took with it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from pinfold.isolation.backends.threads import in_thread, to_the_end
from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.link import Link
from pinfold.isolation.mirror.exchange import Exchange, TooMuch
from pinfold.isolation.mirror.wire import Malformed
from pinfold.isolation.plan import Notice, Plan
from pinfold.isolation.supervisor import Worker

_LOST = "Changes to files since the end of the last turn were lost"


class Mirror(Companion):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._exchange: Exchange | None = None
        self._link: Link | None = None
        self._turn = asyncio.Lock()
        self._calls = 0
        self._is_ahead = False
        """Whether the sandbox may have changes that the copy lacks."""
        self._has_run = self._lost_changes = False

    @asynccontextmanager
    async def through(self, exchange: Exchange) -> AsyncIterator[None]:
        """Send the files out. Start and end the worker in the block; its last changes follow."""
        try:
            try:
                await in_thread(exchange.open)
            except TooMuch as error:
                advice = "Leave some out with --hide, or name less with --allow-read."
                raise SandboxUnavailable(f"Too much to send: {error}. {advice}") from None
            self._tell_of_replacement()
            self._exchange, self._has_run = exchange, True
            try:
                yield
            finally:
                await self.bring_home()
                self._lost_changes = self._is_ahead and self._link is not None
                self._exchange, self._link, self._is_ahead = None, None, bool(self._calls)
        finally:
            exchange.close()

    async def with_losses(self, cause: str) -> str:
        """Save what can be saved of a sandbox whose worker has gone, and add what could not."""
        await self.bring_home()
        return f"{cause}. {_LOST}" if self._is_ahead else cause

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        self._link = worker.link
        yield

    def before_change(self) -> None:
        self._calls += 1
        self._is_ahead = True

    def after_change(self) -> None:
        self._calls = max(0, self._calls - 1)

    async def bring_home(self) -> None:
        async with self._turn:
            if not (self._exchange and self._link and self._is_ahead):
                return
            is_busy = self._calls or not self._link.is_idle
            self._is_ahead = bool(is_busy) and not self._link.disconnected.done()
            has_arrived = False
            try:
                has_arrived = await self._transfer(self._exchange.fetch)
            finally:
                self._is_ahead |= not has_arrived

    async def send_out(self) -> None:
        async with self._turn:
            if self._exchange:
                await self._transfer(self._exchange.send)

    def close(self) -> None:
        if self._lost_changes:
            self._warn(f"The remote sandbox is gone. {_LOST}; the copy has the rest.")

    async def _transfer(self, move: Callable[[], None]) -> bool:
        try:
            await to_the_end(move)
        except TooMuch as error:
            self._warn(f"The sandbox's changes are not saved: {error}. Delete some.")
        except OSError as error:
            what = f"it sent {error}" if isinstance(error, Malformed) else str(error)
            if not isinstance(error, ConnectionError) or isinstance(error, Malformed):
                self._warn(f"The sandbox was given up, since its files could not be copied: {what}")
            self._exchange = None
            if self._link:
                self._link.cut(f"its files could not be copied ({what})")
        else:
            return True
        return False

    def _tell_of_replacement(self) -> None:
        if self._has_run:
            files = f"{_LOST}: make them again" if self._lost_changes else "No edit was lost"
            gone = "Processes, /tmp, home and rebuildable folders such as node_modules are gone"
            self._warn(f"The remote sandbox ended, and this is a new one. {files}. {gone}.")
        self._lost_changes = False

    def _warn(self, message: str) -> None:
        self._plan.notify(Notice("warning", message))


class Mirrors:
    """A backend's mirrors. It may serve several sandboxes at once, each with a copy of its own."""

    def __init__(self) -> None:
        self._by_copy: WeakValueDictionary[Path, Mirror] = WeakValueDictionary()

    def add(self, plan: Plan, place: str) -> Mirror:
        line = f"{place} shares no files with this machine, so --copy is implied."
        plan.notify(Notice("warning", line))
        mirror = self._by_copy[plan.source(plan.workspace)] = Mirror(plan)
        return mirror

    def of(self, plan: Plan) -> Mirror:
        return self._by_copy[plan.source(plan.workspace)]

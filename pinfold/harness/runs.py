"""An agent's work as its caller sees it: one piece at a time, to be watched, awaited or aborted."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import Any, Literal, NamedTuple, TypeVar

from pinfold.core.events import Emit, Event
from pinfold.core.messages import AssistantMessage, text_of

T = TypeVar("T")


class AgentBusy(RuntimeError):
    """The agent does one thing at a time."""


class Outcome(NamedTuple):
    """How a run ended."""

    answer: AssistantMessage | None
    """The model's last message."""
    error: Exception | None = None
    """Why the work is not done: the provider failed, the answer was cut, a limit was reached."""
    aborted: bool = False

    @property
    def ok(self) -> bool:
        return self.error is None and not self.aborted

    @property
    def text(self) -> str:
        return text_of(self.answer.content) if self.answer else ""


class Submitted(NamedTuple):
    """What became of a line of the user's."""

    disposition: Literal["started", "queued", "handled"]
    run: asyncio.Task[Outcome] | None = None


class Listeners:
    """Each gets every event as it happens. One that raises is reported, and harms no run."""

    def __init__(self) -> None:
        self._listeners: tuple[Emit, ...] = ()

    def add(self, listener: Emit) -> Callable[[], None]:
        self._listeners += (listener,)

        def remove() -> None:
            self._listeners = tuple(each for each in self._listeners if each is not listener)

        return remove

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception as error:
                report = {"message": f"A listener failed on {event.type}", "exception": error}
                asyncio.get_running_loop().call_exception_handler(report)


class Activity:
    """Holds the one task that may be under way."""

    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None
        self._aborted: asyncio.Task[Any] | None = None
        self.closed = False

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        if self.closed:
            work.close()
            raise RuntimeError("The agent is closed.")
        if self.busy:
            work.close()
            raise AgentBusy("The agent is busy. Steer it, queue a follow-up, or abort it first.")
        self._task = task = asyncio.create_task(work)
        return task

    def release(self) -> None:
        """For the task itself, before its last event, whose listeners may start the next."""
        self._task = None

    async def idle(self) -> None:
        while self._task and self.busy:
            await asyncio.wait([self._task])

    async def abort(self, task: asyncio.Task[Any] | None = None) -> None:
        """Cancel that task, or whichever is under way, and wait until it has cleaned up."""
        if (task := task or self._task) is None or task.done():
            return
        # Only once, lest the clean-up be cancelled too; and not before the task has begun, so
        # that a prompt which was accepted is always recorded.
        if task is not self._aborted:
            self._aborted = task
            asyncio.get_running_loop().call_soon(task.cancel)
        await asyncio.wait([task])

    async def wait_for(self, task: asyncio.Task[Any]) -> None:
        """If the caller is cancelled, the task is aborted first."""
        try:
            await asyncio.wait([task])
        finally:
            await self.abort(task)


class Run:
    """One prompt's run. Iterate over it for its events, or await it for its `Outcome`.

    It starts then, as soon as the agent is free. Leaving the iteration early aborts it.
    """

    def __init__(
        self, start: Callable[[], asyncio.Task[Outcome]], activity: Activity, listeners: Listeners
    ) -> None:
        self._start, self._activity, self._listeners = start, activity, listeners
        self._task: asyncio.Task[Outcome] | None = None

    def __await__(self) -> Generator[Any, None, Outcome]:
        return self._outcome().__await__()

    async def __aiter__(self) -> AsyncIterator[Event]:
        if self._task:
            raise RuntimeError("A run's events can be read once. Await it for its outcome.")
        task = await self._begin()
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        unsubscribe = self._listeners.add(events.put_nowait)
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
                if event.type == "agent_settled":
                    break
        finally:
            unsubscribe()
            await self._activity.abort(task)
        task.result()

    async def _outcome(self) -> Outcome:
        task = self._task or await self._begin()
        await self._activity.wait_for(task)
        return task.result()

    async def _begin(self) -> asyncio.Task[Outcome]:
        await self._activity.idle()
        self._task = self._start()
        return self._task

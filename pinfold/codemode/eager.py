"""Start a task at once: a turn of the event loop costs as much as the rest of a quick tool call.

The task is a real one in every way, with its own context, timeouts and cancellation.
"""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any


def _task_of(step: Any) -> object:
    return getattr(step._callback, "__self__", None)


class EagerStarter:
    """Starts tasks on behalf of the task that made it."""

    def __init__(self) -> None:
        self._loop: Any = asyncio.get_running_loop()
        self._owner: Any = asyncio.current_task()
        # Other loops, and task factories, start tasks in their own way and time.
        self._eager = isinstance(self._loop, asyncio.BaseEventLoop) and (
            self._loop.get_task_factory() is None
        )

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` in a new task until it first waits."""
        loop = self._loop
        if not self._eager:
            return asyncio.create_task(work)
        if sys.version_info >= (3, 12):
            return asyncio.Task(work, loop=loop, eager_start=True)
        # Python 3.11 has no eager tasks: take the first step off the loop's queue and run it
        # here. Other threads append to that queue too, so the step may not be the last in it.
        ready, place = loop._ready, len(loop._ready)
        task = asyncio.Task(work, loop=loop)
        while _task_of(ready[place]) is not task:
            place += 1
        step = ready[place]
        del ready[place]
        asyncio._leave_task(loop, self._owner)
        try:
            step._run()
        finally:
            asyncio._enter_task(loop, self._owner)
        return task

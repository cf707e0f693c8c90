"""Runs a command's coroutine so that a signal ends it in good order."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar
from weakref import WeakSet

import typer

T = TypeVar("T")
GRACE_SECONDS = 10
_cleaning_up: WeakSet[asyncio.Task[Any]] = WeakSet()


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`. A signal cancels the work, waits for its clean-up, and exits with 128+n.

    A second signal ends the process at once, and so does a clean-up that is stuck, as it is
    when nobody reads stdout. The sandbox ends with the process.
    """
    received: list[int] = []

    async def supervised() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task

        def end(number: int, frame: object) -> None:
            received.append(number)
            if len(received) > 1 or loop.is_closed():
                os._exit(128 + received[0])
            signal.signal(signal.SIGALRM, end)
            signal.alarm(GRACE_SECONDS)
            loop.call_soon_threadsafe(lambda: task in _cleaning_up or task.cancel())

        for number in ending_signals():
            signal.signal(number, end)
        return await work

    try:
        result = asyncio.run(supervised())
    except asyncio.CancelledError:
        if not received:
            raise
    if received:
        raise typer.Exit(128 + received[0])
    return result


def begin_clean_up() -> None:
    """For the work of `run_until_signal`, once it is ending: a first signal now lets it finish."""
    if task := asyncio.current_task():
        _cleaning_up.add(task)


def ending_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]

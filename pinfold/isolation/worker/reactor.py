"""A small event loop: callbacks for ready descriptors, and timers."""

from __future__ import annotations

import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Reactor:
    """A descriptor has one callback at a time, for reading or for writing."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._timers: list[tuple[float, Callable[[], None]]] = []

    def when_readable(self, fd: int, callback: Callable[[], None]) -> None:
        self._callbacks[fd] = callback
        self._poll.register(fd, select.POLLIN)

    def when_writable(self, fd: int, callback: Callable[[], None]) -> None:
        self._callbacks[fd] = callback
        self._poll.register(fd, select.POLLOUT)

    def forget(self, fd: int) -> None:
        if self._callbacks.pop(fd, None):
            self._poll.unregister(fd)

    def after(self, seconds: float, callback: Callable[[], None]) -> None:
        self._timers.append((time.monotonic() + seconds, callback))

    def cancel(self, callback: Callable[[], None]) -> None:
        self._timers = [timer for timer in self._timers if timer[1] != callback]

    def step(self) -> None:
        wait_ms = None
        if self._timers:
            wait_ms = max(0.0, min(due for due, _ in self._timers) - time.monotonic()) * 1000
        ready = [(fd, self._callbacks[fd]) for fd, _ in self._poll.poll(wait_ms)]
        for fd, callback in ready:
            # An earlier callback may have closed this descriptor, and another taken its number.
            if self._callbacks.get(fd) is callback:
                callback()
        if self._timers:
            now = time.monotonic()
            expired = [callback for due, callback in self._timers if due <= now]
            self._timers = [timer for timer in self._timers if timer[0] > now]
            for callback in expired:
                callback()

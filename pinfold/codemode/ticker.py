"""The heartbeat that makes running WebAssembly give control back."""

import os
import threading
import time
from collections.abc import Callable

TICK_SECONDS = 0.002


class Ticker:
    """Calls `tick` from a thread of its own while anything is running, and sleeps otherwise."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._running: set[object] = set()
        self._needed = threading.Event()
        self._started = threading.Lock()

    def enter(self, runner: object) -> None:
        self._running.add(runner)
        if not self._needed.is_set():
            self._needed.set()
            if self._started.acquire(blocking=False):
                threading.Thread(target=self._beat, name="codemode-tick", daemon=True).start()

    def leave(self, runner: object) -> None:
        self._running.discard(runner)

    def _beat(self) -> None:
        while self._needed.wait():
            time.sleep(TICK_SECONDS)
            self._tick()
            if not self._running:
                self._needed.clear()
                if self._running:  # it entered just before the clear, and saw no need to wake us
                    self._needed.set()

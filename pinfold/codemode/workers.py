"""The threads on which long computations take turns."""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue


class Workers:
    """At most one thread for each processor: more would starve the event loop's own thread."""

    def __init__(self) -> None:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        self._most = len(usable) or os.cpu_count() or 1
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._queue: SimpleQueue[Callable[[], bool]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._jobs = 0

    def submit(self, turn: Callable[[], bool]) -> None:
        """Call `turn`, which must be brief, again and again for as long as it returns True."""
        with self._lock:
            self._jobs += 1
            if self._threads < min(self._jobs, self._most):
                threading.Thread(target=self._work, name="codemode-work", daemon=True).start()
                self._threads += 1
        self._queue.put(turn)

    def _work(self) -> None:
        while True:
            self._serve(self._queue.get())

    def _serve(self, turn: Callable[[], bool]) -> None:
        while turn():
            if not self._queue.empty():
                self._queue.put(turn)
                return
        with self._lock:
            self._jobs -= 1

"""Run a VM's steps without holding up the event loop.

Most steps take microseconds, far less than a hop to a thread, so each begins on the loop. One
that outlasts a tick carries on in a thread: its stack is a fiber, which any thread can resume.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from time import perf_counter

from pinfold.codemode.engine import Engine
from pinfold.codemode.ticker import TICK_SECONDS
from pinfold.codemode.types import MIB
from pinfold.codemode.vm import Vm
from pinfold.codemode.wasmtime_api import WasmError

# Giving memory back takes the kernel some 100 microseconds for each MiB.
_FREE_IN_THREAD_BYTES = 16 * MIB
_CROWDED_SECONDS = 4 * TICK_SECONDS


class _Crowd:
    # When any step last outlasted its time on the loop. Steps that follow closely skip the loop,
    # or twenty busy scripts would hold it for twenty ticks in a row.
    last_overrun = 0.0


class Driver:
    """Owns a VM. Between ticks, a thread asks `must_stop` with the seconds computed so far."""

    def __init__(
        self, engine: Engine, memory_bytes: int, must_stop: Callable[[float], object]
    ) -> None:
        self.vm = Vm(engine.module, memory_bytes)
        self.compute_seconds = 0.0
        self.stepping = False
        self.failure: str | None = None
        """Why the VM broke. The messages that it sent before can still be read."""
        self._ticker = engine.ticker
        self._must_stop = must_stop
        self._workers = engine.workers
        self._lock = threading.Lock()  # held by a worker while it uses the VM
        self._in_worker = False
        self._ticking = False
        self._closed = False

    def begin_step(self, batch: str, strings: list[str]) -> None:
        """Deliver a batch and run for about a tick. If still `stepping`, call `resume`."""
        try:
            self.vm.deliver(batch, strings)
        except WasmError as error:
            self.failure = str(error)
            return
        if not self._ticking:
            self._ticker.enter(self)
            self._ticking = True
        self.stepping = True
        began = perf_counter()
        if began - _Crowd.last_overrun > _CROWDED_SECONDS:
            self._run_until(began, began + TICK_SECONDS)
            if self.stepping:
                _Crowd.last_overrun = perf_counter()

    async def resume(self) -> None:
        """Go on in a thread until the step ends, the script sends something or it must stop."""
        loop = asyncio.get_running_loop()
        paused = asyncio.Event()

        def turn() -> bool:
            with self._lock:
                if self._closed:
                    return False
                if not self._must_stop(self.compute_seconds):
                    self._run_until(perf_counter(), 0)
                    if self.stepping and not self.vm.has_messages():
                        return True
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(paused.set)
            return False

        self._in_worker = True
        self._workers.submit(turn)
        await paused.wait()
        self._in_worker = False

    def _run_until(self, began: float, pause_at: float) -> None:
        """Run the step to its end, or to the first tick after `pause_at`."""
        now = began
        try:
            while not self.vm.poll(now):
                if (now := perf_counter()) >= pause_at:
                    break
            else:
                self.stepping = False
        except WasmError as error:
            self.stepping, self.failure = False, str(error)
        self.compute_seconds += perf_counter() - began

    def rest(self) -> None:
        """No step is coming soon, so the ticker may sleep."""
        self._ticker.leave(self)
        self._ticking = False

    def close(self) -> None:
        """Free the VM, as soon as no thread is running it."""
        self._closed = True
        if self._in_worker or len(self.vm.memory()) > _FREE_IN_THREAD_BYTES:
            self._workers.submit(self._free)
        else:
            self._free()

    def _free(self) -> bool:
        with self._lock:
            self.rest()
            self.vm.close()
        return False

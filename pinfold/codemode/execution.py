"""One run of one script: the loop between its VM and its tool calls."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter

from pinfold.codemode import engine, wire
from pinfold.codemode.calls import Calls, Target
from pinfold.codemode.driver import Driver
from pinfold.codemode.names import script_names
from pinfold.codemode.source import Script
from pinfold.codemode.transcript import Transcript
from pinfold.codemode.types import (
    JSON,
    MIB,
    LateTools,
    Limits,
    Result,
    ScriptError,
    ScriptTool,
    StoreWrites,
    ToolFunction,
)
from pinfold.codemode.wasmtime_api import WasmError

_TURN_SECONDS = 0.001


class _Alarm:
    """Wakes the run when something may have changed. A ring while it is awake is not kept."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None

    async def wait(self, deadline: float) -> None:
        self._waiter = self._loop.create_future()
        left = deadline - perf_counter()
        timer = self._loop.call_later(left, self.ring) if left < math.inf else None
        try:
            await self._waiter
        finally:
            self._waiter = None
            if timer:
                timer.cancel()

    def ring(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def ring_from_thread(self, _: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.ring)

    async def ring_on(self, event: asyncio.Event) -> None:
        await event.wait()
        self.ring()


class Execution:
    def __init__(
        self,
        script: Script,
        tools: Mapping[str, ScriptTool],
        functions: Mapping[str, ToolFunction],
        late_tools: LateTools | None,
        limits: Limits,
        store: Mapping[str, JSON],
        abort: asyncio.Event | None,
    ) -> None:
        self._script = script
        self._limits = limits
        self._abort = abort
        self._deadline = math.inf
        self._alarm = _Alarm()
        self._transcript = Transcript(script, limits)
        self._inbox = wire.Inbox()
        opening = _opening_message(script, tools, limits, store)
        targets: list[Target] = [(name, tool.call) for name, tool in tools.items()]
        if functions:
            opening["functions"] = tuple(name.rpartition(".") for name in functions)
            targets += functions.items()
        if late_tools:
            opening["latePrefix"] = late_tools.prefix.lower()
            targets.append((late_tools.prefix, late_tools))
        self._inbox.put(0, True, opening)
        self._calls = Calls(targets, limits, self._inbox, self._alarm.ring)

    async def run(self, engine_path: Path | None) -> Result:
        began = perf_counter()
        watcher = asyncio.create_task(self._alarm.ring_on(self._abort)) if self._abort else None
        try:
            if loaded := await self._load(engine_path):
                await self._run_in(loaded)
        except engine.EngineError as error:
            self._transcript.fail(ScriptError("sandbox", str(error)))
        except (WasmError, wire.ProtocolError) as error:
            self._transcript.fail(ScriptError("sandbox", f"The JavaScript VM failed: {error}"))
        finally:
            if watcher:
                watcher.cancel()
            await self._calls.close()
        if watcher:
            await asyncio.sleep(0)  # lets it end, so that no task of ours outlives the result
        return self._result(perf_counter() - began)

    async def _load(self, path: Path | None) -> engine.Engine | None:
        """None if the run is aborted first."""
        loading = engine.load(path)
        if not loading.done():
            loading.add_done_callback(self._alarm.ring_from_thread)
        while not (aborted := self._aborted()):
            if loading.done():
                return loading.result()
            await self._alarm.wait(self._deadline)
        self._transcript.fail(aborted)
        return None

    async def _run_in(self, loaded: engine.Engine) -> None:
        driver = Driver(loaded, self._limits.memory_bytes, self._reason_to_stop)
        try:
            if self._script.timeout_ms:
                self._deadline = perf_counter() + self._script.timeout_ms / 1000
            await self._converse(driver)
        finally:
            driver.close()

    async def _converse(self, driver: Driver) -> None:
        inbox, calls, transcript = self._inbox, self._calls, self._transcript
        longest = wire.longest_messages(self._limits.output_chars)
        turn_ends = perf_counter() + _TURN_SECONDS
        while True:
            if stop := self._reason_to_stop(driver.compute_seconds):
                return transcript.fail(stop)
            if driver.stepping:
                await driver.resume()
            elif inbox.entries:
                driver.begin_step(*inbox.take_batch())
            elif calls.in_flight:
                driver.rest()
                await self._alarm.wait(self._deadline)
                turn_ends = perf_counter() + _TURN_SECONDS
                continue
            else:
                raise wire.ProtocolError("it waits, with no call in flight")

            for kind, number, text in driver.vm.messages(longest):
                if kind == wire.CALL:
                    calls.start(number, text)
                else:
                    transcript.add(kind, number, text)
                    if transcript.ended:
                        return None
            if driver.failure:
                return transcript.fail(self._explain(driver.failure, driver.vm.out_of_memory))
            if perf_counter() > turn_ends:  # tools that never wait must not starve the loop
                await asyncio.sleep(0)
                turn_ends = perf_counter() + _TURN_SECONDS

    def _aborted(self) -> ScriptError | None:
        if self._abort and self._abort.is_set():
            return ScriptError("aborted", "The script was aborted.")
        return None

    def _reason_to_stop(self, compute_seconds: float) -> ScriptError | None:
        if compute_seconds >= self._limits.compute_seconds:
            return ScriptError(
                "timeout",
                f"The script computed for more than its limit of {self._limits.compute_seconds:g} "
                "s. Look for an endless loop or a regular expression that backtracks.",
            )
        if perf_counter() >= self._deadline:
            message = f"The script timed out after its timeout_ms of {self._script.timeout_ms}."
            return ScriptError("timeout", message)
        return self._aborted() if self._abort else None

    def _explain(self, failure: str, out_of_memory: bool) -> ScriptError:
        if out_of_memory:
            return ScriptError(
                "script",
                "InternalError: out of memory. The script may use "
                f"{self._limits.memory_bytes / MIB:g} MiB. Work on less data at a time.",
            )
        if "call stack exhausted" in failure:
            return ScriptError("script", "RangeError: Maximum call stack size exceeded")
        raise WasmError(failure)

    def _result(self, wall_seconds: float) -> Result:
        transcript = self._transcript
        return Result(
            value=transcript.value,
            has_value=transcript.has_value,
            output=transcript.output,
            calls=self._calls.records,
            error=transcript.error,
            warning=None if transcript.error else self._unawaited_calls(),
            store_writes=StoreWrites() if transcript.error else transcript.store_writes,
            max_output_tokens=self._script.max_output_tokens,
            wall_seconds=wall_seconds,
        )

    def _unawaited_calls(self) -> str | None:
        """Such calls are no fault, as after `Promise.race`; but often an `await` is missing."""
        unseen = self._calls.unanswered()
        fates = Counter(f"{call.name}: {call.status}" for call in unseen)
        if self._transcript.calls_never_started:
            fates["never started"] = self._transcript.calls_never_started
        if not fates:
            return None
        listed = ", ".join(f"{fate} ({count})" for fate, count in fates.items())
        return (
            f"The script ended without awaiting some tool calls: {listed}. "
            "Code that waited for them did not run. Await every call and async function that "
            "matters, as with `await main()` or `await Promise.all(...)`."
        )


def _opening_message(
    script: Script, tools: Mapping[str, ScriptTool], limits: Limits, store: Mapping[str, JSON]
) -> JSON:
    """What `run` in guest/main.js takes."""
    names = zip(tools.items(), script_names(tools), strict=True)
    return {
        "source": script.as_function,
        # Tuples, which are not searched for large strings.
        "catalog": tuple((own, shown, tool.description) for (own, tool), shown in names),
        "store": {key: wire.to_json(value) for key, value in store.items()},
        "limits": {
            "calls": limits.calls,
            "callsInFlight": limits.calls_in_flight,
            "charsInFlight": wire.CHARS_IN_FLIGHT,
            "argumentChars": wire.ARGUMENT_CHARS,
            "storeValueChars": wire.STORE_VALUE_CHARS,
            "storeChars": wire.STORE_CHARS,
        },
    }

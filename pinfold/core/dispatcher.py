"""The one road of every tool call: validate, call hooks, run, result hooks, record."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pinfold.core.events import Emit, ToolExecutionEnd, ToolExecutionStart, ToolExecutionUpdate
from pinfold.core.messages import Content, Json, Text, ToolCall, ToolResultMessage, text_of
from pinfold.core.tool import Tool, ToolError, ToolResult, printable

MAX_NESTED_RECORDS = 256
MAX_RECORDED_CHARS = 500
MAX_RECORDED_ITEMS = 20
# How long result hooks may hold up an abort.
ABORT_HOOK_SECONDS = 2


@dataclass(slots=True, eq=False)
class Invocation:
    """A call, as hooks see it."""

    id: str
    name: str
    arguments: Any
    parent_id: str | None = None


CallHook = Callable[[Invocation], Awaitable[str | None]]
"""May rewrite `arguments`. Blocks the call by returning the reason, or by raising."""
ResultHook = Callable[[Invocation, ToolResult], Awaitable[ToolResult]]
"""Returns the result to go on with. To change its text but not its `value` drops the value."""


class Dispatcher:
    def __init__(self, tools: Iterable[Tool], emit: Emit = lambda event: None) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.emit = emit
        self.call_hooks: list[CallHook] = []
        self.result_hooks: list[ResultHook] = []
        self.shows_progress = True
        """Turn it off while a result hook may redact: progress does not pass the hooks."""

    async def call(
        self,
        name: str,
        arguments: Any,
        *,
        call_id: str = "call",
        abort: asyncio.Event | None = None,
    ) -> ToolResult:
        """Run one call of the user's own. A failure is a result, not an exception.

        Setting `abort` ends the call as cancelling does, but gives its result so far.
        """
        call = _Call(self, Invocation(call_id, name, arguments))
        if abort is None:
            return await call.run()
        if not abort.is_set():
            async with asyncio.TaskGroup() as tasks:
                running, waiting = tasks.create_task(call.run()), tasks.create_task(abort.wait())
                running.add_done_callback(lambda _: waiting.cancel())
                waiting.add_done_callback(lambda _: running.cancel())
        return call.result

    async def answer(
        self, calls: Sequence[ToolCall], record: Callable[[ToolResultMessage], None]
    ) -> None:
        """Run the calls of one assistant message, and record one result for each, in order.

        Neighbouring read-only calls overlap; any other call waits for all before it. Even when
        this is cancelled, every call has its result before the cancellation goes on.
        """
        runs = [
            _Call(self, Invocation(call.id, call.name, call.arguments), call.malformed)
            for call in calls
        ]
        recorded = 0
        try:
            for group in self._overlapping(runs):
                if len(group) == 1:
                    await group[0].run()
                else:
                    async with asyncio.TaskGroup() as tasks:
                        for run in group:
                            tasks.create_task(run.run())
                for run in group:
                    recorded += 1
                    record(run.message())
        except asyncio.CancelledError:
            for run in runs[recorded:]:
                record(run.message())
            raise

    def _overlapping(self, runs: list["_Call"]) -> list[list["_Call"]]:
        groups: list[list[_Call]] = []
        joinable = False
        for run in runs:
            tool = self.tools.get(run.invocation.name)
            read_only = tool is not None and tool.read_only
            if read_only and joinable:
                groups[-1].append(run)
            else:
                groups.append([run])
            joinable = read_only
        return groups


class _Call:
    """One call on its way. It is also the `ToolContext` that the tool gets."""

    def __init__(
        self, dispatcher: Dispatcher, invocation: Invocation, malformed: str | None = None
    ) -> None:
        self.invocation = invocation
        self._dispatcher = dispatcher
        self._malformed = malformed
        self._progress: ToolResult | None = None
        self._result: ToolResult | None = None
        self._duration_ms = 0
        self._nested_count = 0
        self._nested_records: list[Json] = []
        self._previous_change: _Call | None = None
        self._last_nested_change: _Call | None = None
        self._admitted: asyncio.Event | None = None

    @property
    def call_id(self) -> str:
        return self.invocation.id

    @property
    def from_script(self) -> bool:
        return self.invocation.parent_id is not None

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {name: tool for name, tool in self._dispatcher.tools.items() if tool.scriptable}

    @property
    def result(self) -> ToolResult:
        return self._result or ToolResult.of("Aborted before this call ran.", is_error=True)

    def report(self, progress: ToolResult) -> None:
        if self._result is not None:
            return
        self._progress = progress
        if not self._dispatcher.shows_progress:
            return
        call = self.invocation
        self._dispatcher.emit(
            ToolExecutionUpdate(call.id, call.name, call.arguments, progress, call.parent_id)
        )

    async def call(self, name: str, arguments: Any) -> ToolResult:
        self._nested_count += 1
        nested_id = f"{self.call_id}/{self._nested_count}"
        nested = _Call(self._dispatcher, Invocation(nested_id, name, arguments, self.call_id))
        tool = self._dispatcher.tools.get(name)
        if self._dispatcher.call_hooks and tool and not tool.read_only:
            # Hooks take their own time, which must not reorder a script's writes.
            nested._admitted = asyncio.Event()
            nested._previous_change, self._last_nested_change = self._last_nested_change, nested
        if self._nested_count > MAX_NESTED_RECORDS:
            return await nested.run()
        record: Json = {"id": nested_id, "name": name, "status": "unfinished"}
        self._nested_records.append(record)
        try:
            result = await nested.run()
        finally:
            record.update(arguments=shortened(arguments), durationMs=nested._duration_ms)
        record["status"] = "error" if result.is_error else "ok"
        if result.is_error:
            record["error"] = shortened(text_of(result.content))
        return result

    async def run(self) -> ToolResult:
        call, emit = self.invocation, self._dispatcher.emit
        emit(ToolExecutionStart(call.id, call.name, call.arguments, call.parent_id))
        started = time.perf_counter()
        try:
            result = await self._execute()
        except asyncio.CancelledError:
            result = ToolResult.of("Aborted.", is_error=True)
            try:
                result = await self._aborted(result)
            finally:
                self._finish(result, started)
            raise
        self._finish(result, started)
        return self.result

    def message(self) -> ToolResultMessage:
        result = self.result
        finished = sum(record["status"] != "unfinished" for record in self._nested_records)
        nested = {"calls": self._nested_records, "complete": finished == self._nested_count}
        return ToolResultMessage(
            tool_call_id=self.call_id,
            tool_name=self.invocation.name,
            content=result.content,
            is_error=result.is_error,
            details=result.details,
            duration_ms=self._duration_ms,
            nested_calls=nested if self._nested_count else None,
            usage=result.usage,
        )

    async def _execute(self) -> ToolResult:
        try:
            tool, arguments = await self._admit_in_turn()
        except Exception as error:
            return _failure(error)
        try:
            result = await tool.run(arguments, self)
        except Exception as error:
            result = _failure(error)
        return await self._through_hooks(result)

    async def _through_hooks(self, result: ToolResult) -> ToolResult:
        try:
            for hook in self._dispatcher.result_hooks:
                text, value = text_of(result.content), result.value
                result = await hook(self.invocation, result)
                if result.value is value and text_of(result.content) != text:
                    # Or a script would still get what the hook took out of the text.
                    result = replace(result, value=None)
        except Exception as error:
            # The hook may be there to redact, so the result does not go out without it.
            return _failure(error)
        return result

    async def _admit_in_turn(self) -> tuple[Tool, Any]:
        if self._admitted is None:
            return await self._admit()
        try:
            return await self._admit()
        finally:
            try:
                if self._previous_change and self._previous_change._admitted:
                    await self._previous_change._admitted.wait()
            finally:
                self._previous_change = None
                self._admitted.set()

    async def _admit(self) -> tuple[Tool, Any]:
        call = self.invocation
        tool = self._dispatcher.tools.get(call.name)
        if tool is None or (self.from_script and not tool.scriptable):
            known = self.tools if self.from_script else self._dispatcher.tools
            raise ToolError(f"There is no tool {call.name!r}. The tools: {', '.join(known)}.")
        if self._malformed:
            raise ToolError(self._malformed)
        if call.arguments is None:
            call.arguments = {}
        if not isinstance(call.arguments, dict):
            raise ToolError(f"{call.name} takes one object of named arguments.")
        arguments = tool.validate(call.arguments)
        if self._dispatcher.call_hooks:
            # What a hook rewrites must not change the model's message.
            call.arguments = copy.deepcopy(call.arguments)
            for hook in self._dispatcher.call_hooks:
                if (reason := await hook(call)) is not None:
                    raise ToolError(f"Blocked: {reason}")
            arguments = tool.validate(call.arguments)
        return tool, arguments

    async def _aborted(self, notice: ToolResult) -> ToolResult:
        """The last report, if the result hooks pass it in time, and then the notice."""
        if self._progress is None:
            return notice
        try:
            async with asyncio.timeout(ABORT_HOOK_SECONDS):
                so_far = await self._through_hooks(self._progress)
        except TimeoutError:
            return notice
        return replace(so_far, content=[*so_far.content, *notice.content], is_error=True)

    def _finish(self, result: ToolResult, started: float) -> None:
        if not self.from_script:
            result = replace(result, content=list(map(_for_model, result.content)))
        self._result = result
        self._duration_ms = round((time.perf_counter() - started) * 1000)
        call = self.invocation
        self._dispatcher.emit(
            ToolExecutionEnd(
                call.id, call.name, result, result.is_error, self._duration_ms, call.parent_id
            )
        )


def _for_model(block: Content) -> Content:
    if isinstance(block, Text) and (text := printable(block.text)) != block.text:
        return block.model_copy(update={"text": text})
    return block


def _failure(error: Exception) -> ToolResult:
    if isinstance(error, OSError) and error.strerror:
        message = error.strerror + (f": {error.filename}" if error.filename else "")
    elif isinstance(error, ToolError | OSError) and str(error):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return ToolResult.of(message, is_error=True)


def shortened(value: Any, depth: int = 4) -> Any:
    """A record says what was called; it must not copy whole files into the session."""
    if isinstance(value, str) and len(value) > MAX_RECORDED_CHARS:
        return f"{value[:MAX_RECORDED_CHARS]}… ({len(value)} characters)"
    if isinstance(value, dict | list) and not depth:
        return "…"
    if isinstance(value, dict):
        items = islice(value.items(), MAX_RECORDED_ITEMS)
        return {shortened(key): shortened(item, depth - 1) for key, item in items}
    if isinstance(value, list):
        kept = [shortened(item, depth - 1) for item in value[:MAX_RECORDED_ITEMS]]
        return kept + [f"… ({len(value)} items)"] * (len(value) > len(kept))
    return value

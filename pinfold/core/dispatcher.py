"""The one road of every tool call: validate, call hooks, run, result hooks, record."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinfold.core.events import Emit, ToolExecutionEnd, ToolExecutionStart, ToolExecutionUpdate
from pinfold.core.messages import Json, Text, ToolCall, ToolResultMessage, text_of
from pinfold.core.tool import Tool, ToolError, ToolResult

MAX_NESTED_RECORDS = 256
MAX_RECORDED_CHARS = 500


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


class Dispatcher:
    def __init__(self, tools: Iterable[Tool], emit: Emit = lambda event: None) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.emit = emit
        self.call_hooks: list[CallHook] = []
        self.result_hooks: list[ResultHook] = []

    async def call(self, name: str, arguments: Any, *, call_id: str = "call") -> ToolResult:
        """Run one call of the user's own. A failure is a result, not an exception."""
        return await _Call(self, Invocation(call_id, name, arguments)).run()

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

    @property
    def call_id(self) -> str:
        return self.invocation.id

    @property
    def from_script(self) -> bool:
        return self.invocation.parent_id is not None

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {name: tool for name, tool in self._dispatcher.tools.items() if tool.scriptable}

    def report(self, progress: ToolResult) -> None:
        self._progress = progress
        call = self.invocation
        self._dispatcher.emit(
            ToolExecutionUpdate(call.id, call.name, call.arguments, progress, call.parent_id)
        )

    async def call(self, name: str, arguments: Any) -> ToolResult:
        self._nested_count += 1
        nested_id = f"{self.call_id}/{self._nested_count}"
        nested = _Call(self._dispatcher, Invocation(nested_id, name, arguments, self.call_id))
        if self._nested_count > MAX_NESTED_RECORDS:
            return await nested.run()
        record: Json = {"id": nested_id, "name": name, "status": "cancelled"}
        self._nested_records.append(record)
        try:
            result = await nested.run()
        finally:
            record.update(arguments=_shortened(arguments), durationMs=nested._duration_ms)
        record["status"] = "error" if result.is_error else "ok"
        if result.is_error:
            record["error"] = _shortened(text_of(result.content))
        return result

    async def run(self) -> ToolResult:
        call, emit = self.invocation, self._dispatcher.emit
        emit(ToolExecutionStart(call.id, call.name, call.arguments, call.parent_id))
        started = time.perf_counter()
        try:
            result = await self._execute()
        except asyncio.CancelledError:
            self._finish(self._aborted(), started)
            raise
        self._finish(result, started)
        return result

    def message(self) -> ToolResultMessage:
        result = self._result or ToolResult.of("Aborted before this call ran.", is_error=True)
        nested = {
            "calls": self._nested_records,
            "complete": self._nested_count <= MAX_NESTED_RECORDS,
        }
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
            tool, arguments = await self._admit()
        except Exception as error:
            return _failure(error)
        try:
            result = await tool.run(arguments, self)
        except Exception as error:
            result = _failure(error)
        try:
            for hook in self._dispatcher.result_hooks:
                result = await hook(self.invocation, result)
        except Exception as error:
            # The hook may be there to redact, so the result does not go out without it.
            return _failure(error)
        return result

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
            for hook in self._dispatcher.call_hooks:
                if (reason := await hook(call)) is not None:
                    raise ToolError(f"Blocked: {reason}")
            arguments = tool.validate(call.arguments)
        return tool, arguments

    def _aborted(self) -> ToolResult:
        so_far = self._progress or ToolResult()
        return ToolResult([*so_far.content, Text(text="Aborted.")], so_far.details, is_error=True)

    def _finish(self, result: ToolResult, started: float) -> None:
        self._result = result
        self._duration_ms = round((time.perf_counter() - started) * 1000)
        call = self.invocation
        self._dispatcher.emit(
            ToolExecutionEnd(
                call.id, call.name, result, result.is_error, self._duration_ms, call.parent_id
            )
        )


def _failure(error: Exception) -> ToolResult:
    expected = isinstance(error, ToolError | OSError)
    return ToolResult.of(
        str(error) if expected else f"{type(error).__name__}: {error}", is_error=True
    )


def _shortened(value: Any) -> Any:
    """A record says what was called; it must not copy whole files into the session."""
    if isinstance(value, str) and len(value) > MAX_RECORDED_CHARS:
        return f"{value[:MAX_RECORDED_CHARS]}… ({len(value)} characters)"
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[:MAX_RECORDED_CHARS]]
    return value

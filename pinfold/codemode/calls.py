"""The tool calls of one script: each runs in a task of its own, and leaves a small record."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

from pinfold.codemode import wire
from pinfold.codemode.eager import EagerStarter
from pinfold.codemode.types import MIB, Call, LateTools, Limits, ToolFunction

_RECORDED_CHARS_EACH = 16 * 1024
_RECORDED_CHARS = 4 * MIB
_NOT_RECORDED = "(not recorded: too large)"
# A tool gets this long to clean up before it is cancelled again.
_CLEAN_UP_SECONDS = 2
_MAX_NAME_CHARS = 200

Target = tuple[str, ToolFunction | LateTools]


class Calls:
    def __init__(
        self,
        targets: Sequence[Target],
        limits: Limits,
        inbox: wire.Inbox,
        on_answer: Callable[[], None],
    ) -> None:
        self.records: list[Call] = []
        self.in_flight: dict[int, asyncio.Task[None]] = {}
        self._targets = targets
        self._limits = limits
        self._inbox = inbox
        self._on_answer = on_answer
        self._start_task = EagerStarter().start
        self._chars_in_flight = 0
        self._recordable_chars = _RECORDED_CHARS
        self._closing = False

    def start(self, target: int, arguments: str) -> None:
        """Start the next call. The prelude keeps to the limits, but we do not count on it."""
        call_id = len(self.records) + 1
        if (
            target >= len(self._targets)
            or call_id > self._limits.calls
            or len(self.in_flight) >= self._limits.calls_in_flight
            or self._chars_in_flight >= wire.CHARS_IN_FLIGHT
            or len(arguments) > wire.ARGUMENT_CHARS
        ):
            raise wire.ProtocolError("a call outside the limits")
        name, function = self._targets[target]
        if isinstance(function, LateTools):
            name, _, arguments = arguments.partition("\n")
            name = name[:_MAX_NAME_CHARS]
            function = partial(function.call, name)
        record = Call(name, _NOT_RECORDED)
        self.records.append(record)
        self._chars_in_flight += len(arguments)
        task = self._start_task(self._run(call_id, record, function, arguments))
        if not task.done():
            self.in_flight[call_id] = task

    async def _run(self, call_id: int, record: Call, function: ToolFunction, text: str) -> None:
        began = perf_counter()
        try:
            try:
                args = wire.from_json(text)
            except ValueError as error:
                raise ValueError(f"The argument of {record.name} is refused: {error}.") from None
            if self._may_record(text):
                record.args = wire.from_json(text)  # a copy, since the tool may change its own
            value = await function(args)
            try:
                self._inbox.put(call_id, True, value)
            except (TypeError, ValueError, RecursionError) as error:
                raise TypeError(f"The result of {record.name} is not JSON: {error}") from None
            record.status = "ok"
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:
            if self._closing and isinstance(error, asyncio.CancelledError):
                raise
            message = str(error) or type(error).__name__
            record.status = "error"
            record.error = self._recordable(message)
            self._inbox.put(call_id, False, message)
        finally:
            record.duration_ms = (perf_counter() - began) * 1000
            self._chars_in_flight -= len(text)
            self.in_flight.pop(call_id, None)
            self._on_answer()

    def _may_record(self, text: str) -> bool:
        if len(text) > _RECORDED_CHARS_EACH or len(text) > self._recordable_chars:
            return False
        self._recordable_chars -= len(text)
        return True

    def _recordable(self, message: str) -> str:
        head = message[:_RECORDED_CHARS_EACH]
        return head if self._may_record(head) else _NOT_RECORDED

    def unanswered(self) -> list[Call]:
        """After `close`: the calls whose end the script did not see."""
        undelivered = [self.records[call_id - 1] for call_id, _, _ in self._inbox.entries]
        return undelivered + [call for call in self.records if call.status == "cancelled"]

    async def close(self) -> None:
        """Cancel the calls in flight and wait until they are gone, even if we are cancelled."""
        self._closing = True
        interruption: asyncio.CancelledError | None = None
        cancel_at = 0.0
        while tasks := [task for task in self.in_flight.values() if not task.done()]:
            if perf_counter() >= cancel_at:
                cancel_at = perf_counter() + _CLEAN_UP_SECONDS
                for task in tasks:
                    task.cancel()
            try:
                await asyncio.wait(tasks, timeout=cancel_at - perf_counter())
            except asyncio.CancelledError as cancelled:
                interruption = cancelled
        if interruption:
            raise interruption

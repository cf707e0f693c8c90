"""`tool_call`, `tool_result` and `user_bash`: the extensions' place on the road of every call."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from pinfold.core.dispatcher import Dispatcher, Invocation, ResultHook
from pinfold.core.messages import Json, text_of
from pinfold.core.tool import Tool, ToolContext, ToolError, ToolResult
from pinfold.harness.extensions.bus import Bus
from pinfold.harness.extensions.events import (
    Block,
    ToolCallEvent,
    ToolResultEvent,
    UserBash,
)
from pinfold.harness.extensions.failures import Failure
from pinfold.harness.extensions.registry import Handler


class ToolHooks:
    def __init__(self, bus: Bus) -> None:
        self.wants_to_stop = False
        self._bus = bus
        # One hook for each, so that the dispatcher sees each change to the text.
        self._result_hooks: list[ResultHook] = [
            partial(self._on_result, each) for each in bus.handlers.get(ToolResultEvent.type, ())
        ]

    def install(self, dispatcher: Dispatcher) -> None:
        # Even with no `tool_call` handler: one of `session_start` may be about to take a tool away.
        dispatcher.call_hooks.insert(0, self._on_call)
        dispatcher.result_hooks[:0] = self._result_hooks
        dispatcher.shows_progress = not self._result_hooks

    def remove(self, dispatcher: Dispatcher) -> None:
        dispatcher.call_hooks.remove(self._on_call)
        for hook in self._result_hooks:
            dispatcher.result_hooks.remove(hook)
        dispatcher.shows_progress = True

    async def _on_call(self, call: Invocation) -> str | None:
        event = ToolCallEvent(call.id, call.name, call.arguments, call.parent_id)
        block: Block | None = await _guard(self._bus, event)
        call.arguments = event.input
        if block is None:
            return None
        self.wants_to_stop |= block.terminate
        return str(block.reason)

    async def _on_result(
        self, handler: Handler, call: Invocation, result: ToolResult
    ) -> ToolResult:
        text, details = text_of(result.content), result.details
        event = ToolResultEvent(call.id, call.name, call.arguments, call.parent_id, replace(result))
        try:
            await self._bus.call(handler, event)
        except Failure as failure:
            self._bus.report(failure)
            # The exception's own words may quote the result, so they go to the user alone.
            raise ToolError(
                f"The call ran, but its result is withheld: the extension {handler.source.name} "
                "failed on it."
            ) from None
        if event.output.details is details and text not in event.text:
            # They may hold what was taken out of the text, as a diff does.
            event.output.details = None
        return event.output


class UsersShell(Tool):
    """Asks `user_bash` from inside the call, so that it comes between the two tool hooks."""

    def __init__(self, bash: Tool, bus: Bus, exclude_from_context: bool) -> None:
        self.name, self.description = bash.name, bash.description
        self._bash, self._bus, self._exclude = bash, bus, exclude_from_context

    def validate(self, arguments: Json) -> Any:
        return arguments["command"], self._bash.validate(arguments)

    async def run(self, arguments: Any, context: ToolContext) -> ToolResult:
        command, validated = arguments
        decision = await _guard(self._bus, UserBash(command, self._exclude))
        if decision is None:
            return await self._bash.run(validated, context)
        if isinstance(decision, Block):
            raise ToolError(f"Blocked: {decision.reason}")
        value = {"output": decision.text, "exit_code": decision.exit_code}
        return replace(ToolResult.of(decision.text), value=value)


async def _guard(bus: Bus, event: ToolCallEvent | UserBash) -> Any:
    try:
        return await bus.guard(event)
    except Failure as failure:
        bus.report(failure)
        return Block(str(failure))

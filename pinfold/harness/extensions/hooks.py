"""Turns what the agent does into events, and the handlers' answers into what it does next."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinfold.core import events as core
from pinfold.core.compaction import Compaction, Summary
from pinfold.core.compaction.transcript import flatten
from pinfold.core.dispatcher import Dispatcher
from pinfold.core.messages import AssistantMessage, Image, Json, UserMessage, text_of
from pinfold.core.model import Model, Provider, ProviderError, Request
from pinfold.core.session import Item, Message
from pinfold.core.tool import Tool
from pinfold.harness.extensions import events
from pinfold.harness.extensions.bus import Bus
from pinfold.harness.extensions.failures import Failure
from pinfold.harness.extensions.tool_hooks import ToolHooks, UsersShell
from pinfold.harness.hooks import Cancelled, EndReason, Hooks, InputSource, StartReason


class ExtensionHooks(Hooks):
    def __init__(self, bus: Bus) -> None:
        self._bus, self._tools = bus, ToolHooks(bus)
        self.tap = self
        self._revised: AssistantMessage | None = None

    def guard(self, dispatcher: Dispatcher) -> None:
        self._tools.install(dispatcher)

    def release(self, dispatcher: Dispatcher) -> None:
        self._tools.remove(dispatcher)

    def watch(self, event: core.Event) -> None:
        if isinstance(event, core.MessageEnd) and event.message is self._revised:
            return
        self._bus.tell(event)
        match event:
            case core.ThinkingLevelChanged():
                self._bus.tell(events.ThinkingLevelSelect(event.level))
            case core.CompactionEnd(result=Compaction() as result):
                self._bus.tell(events.SessionCompact(event.reason, result))
            case core.CompactionEnd():
                self._bus.tell(events.SessionCompactFailed(event.reason, event.error_message))

    async def caught_up(self) -> None:
        await self._bus.caught_up()

    # A run

    async def input(
        self, text: str, images: Sequence[Image], source: InputSource
    ) -> tuple[str, Sequence[Image]] | None:
        event = events.Input(text, list(images), source)
        return None if await self._ask_leave(event) else (event.text, event.images)

    async def before_run(
        self, prompt: UserMessage, system_prompt: Callable[[], str]
    ) -> tuple[Sequence[Message], str | None]:
        self._tools.wants_to_stop = False
        await self._bus.caught_up()
        event = events.BeforeAgentStart(text_of(prompt.content), usual := system_prompt(), [])
        await self._bus.consult(event)
        return event.messages, event.system_prompt if event.system_prompt != usual else None

    async def respond(
        self, provider: Provider, request: Request, answer: AssistantMessage, emit: core.Emit
    ) -> None:
        await self._bus.caught_up()
        if self._bus.wants(events.Context):
            request = await self._with_context(request)
        await provider.respond(request, answer, emit)
        if self._bus.wants(core.MessageEnd):
            self._revised = answer
            await self._bus.consult(event := core.MessageEnd(answer))
            if isinstance(event.message, AssistantMessage):
                vars(answer).update(vars(event.message))

    async def _with_context(self, request: Request) -> Request:
        copies = [message.model_copy(deep=True) for message in request.messages]
        event = events.Context(request.system, list(copies))
        await self._guard_request(event)
        # The provider keeps the encoding of each message that it has seen, by identity.
        same = {id(c): m for c, m in zip(copies, request.messages, strict=True) if c == m}
        messages = [same.get(id(message), message) for message in event.messages]
        return replace(request, system=event.system_prompt, messages=messages)

    async def may_go_on(self) -> bool:
        await self._bus.caught_up()
        stop, self._tools.wants_to_stop = self._tools.wants_to_stop, False
        return not stop

    async def before_settle(self) -> None:
        await self._bus.consult(events.AgentBeforeSettle())

    def users_shell(self, bash: Tool, exclude_from_context: bool) -> Tool:
        return UsersShell(bash, self._bus, exclude_from_context)

    def model_selected(self, model: Model, previous: Model) -> None:
        self._bus.tell(events.ModelSelect(model, previous))

    # The wire: these three make a `Tap`.

    async def sending(
        self, model: Model, headers: dict[str, str], body: bytes
    ) -> tuple[dict[str, str], bytes]:
        await self._guard_request(heading := events.BeforeProviderHeaders(model, headers))
        if self._bus.wants(events.BeforeProviderRequest):
            await self._guard_request(
                event := events.BeforeProviderRequest(model, json.loads(body))
            )
            body = json.dumps(event.payload).encode()
        return heading.headers, body

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self._bus.tell(events.AfterProviderResponse(status, dict(headers)))

    def streamed(self, data: Json) -> None:
        self._bus.tell(events.ProviderStreamEvent(data))

    # Sessions

    def session_started(self, reason: StartReason, previous: Path | None = None) -> None:
        self._bus.tell(events.SessionStart(reason, previous))

    async def session_ending(self, reason: EndReason) -> None:
        await self._bus.consult(events.SessionShutdown(reason))

    async def before_switch(self, target: Path | None) -> None:
        await self._ask_leave(events.SessionBeforeSwitch(target))

    async def before_fork(self, entry_id: str | None) -> None:
        await self._ask_leave(events.SessionBeforeFork(entry_id))

    async def before_compact(
        self, reason: core.CompactionReason, instructions: str | None, older: Sequence[Item]
    ) -> Summary | None:
        if not self._bus.wants(events.SessionBeforeCompact):
            return None
        messages = [item.message for item in older]
        event = events.SessionBeforeCompact(reason, instructions, messages, flatten(older))
        summary: Summary | None = _unless_cancelled(await self._bus.consult(event))
        return summary

    async def before_tree(
        self, entry_id: str, summarise: bool, instructions: str | None, left: Sequence[Item]
    ) -> Summary | None:
        event = events.SessionBeforeTree(entry_id, summarise, instructions, flatten(left))
        summary: Summary | None = await self._ask_leave(event)
        return summary

    def moved(self, new_leaf_id: str | None, old_leaf_id: str | None) -> None:
        self._bus.tell(events.SessionTree(new_leaf_id, old_leaf_id))

    async def _ask_leave(self, event: core.Event) -> Any:
        try:
            return _unless_cancelled(await self._bus.guard(event))
        except Failure as failure:
            self._bus.report(failure)
            raise Cancelled(f"Cancelled, since a handler of {event.type} failed.") from None

    async def _guard_request(self, event: core.Event) -> None:
        """Such a handler may be there to keep something from the provider."""
        try:
            await self._bus.guard(event)
        except Failure as failure:
            self._bus.report(failure)
            raise ProviderError(
                f"Nothing was sent, since a handler of {event.type} failed."
            ) from None


def _unless_cancelled(decision: Any) -> Any:
    if isinstance(decision, events.Cancel):
        raise Cancelled(decision.reason)
    return decision

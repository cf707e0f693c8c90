"""The agent loop: ask the model, run its calls, and ask again until it has none."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from pinfold.core import events
from pinfold.core.budget import Budget
from pinfold.core.dispatcher import Dispatcher
from pinfold.core.messages import AssistantMessage, Record, ToolCall, ToolResultMessage
from pinfold.core.model import Provider, ProviderError, Request
from pinfold.core.queues import Queues
from pinfold.core.retry import Retrier, as_failure
from pinfold.core.session import Message

CUT_CALL = "The answer reached its output limit, so this call may be incomplete. Send less at once."


class Conversation(Protocol):
    """What the loop leaves to its owner: what is sent, and where messages are kept."""

    def due_messages(self) -> Sequence[Message]:
        """The owner's own messages that go in before this turn's, such as a changed prompt."""

    async def next_request(self) -> Request: ...

    def record(self, message: Message) -> None: ...

    async def may_go_on(self) -> bool:
        """Asked after each turn. False stops the loop, though the model has calls to hear of."""


class Loop:
    """Cancel `run` at any point to abort: what had arrived is recorded, and each call answered."""

    def __init__(
        self,
        conversation: Conversation,
        provider: Provider,
        dispatcher: Dispatcher,
        queues: Queues,
        retrier: Retrier,
        budget: Budget,
        emit: events.Emit,
    ) -> None:
        self._conversation, self._provider, self._dispatcher = conversation, provider, dispatcher
        self._queues, self._retrier, self._budget, self._emit = queues, retrier, budget, emit
        self._recorded: list[Record] = []

    async def run(self, prompts: Sequence[Message]) -> ProviderError | None:
        """Go on until the model stops, or return why it failed. May raise `BudgetSpent`."""
        try:
            while failure := await self._run_until_failure(prompts):
                if not await self._retrier.wait(failure):
                    self._retrier.settle(str(failure))
                    return failure
                prompts = ()
            return None
        finally:
            self._retrier.settle("The retry was cancelled.")

    async def _run_until_failure(self, prompts: Sequence[Message]) -> ProviderError | None:
        self._recorded, failure = [], None
        self._emit(events.AgentStart())
        try:
            await self._take_turns(prompts)
        except ProviderError as error:
            failure = error
        finally:
            self._emit(events.AgentEnd(self._recorded, self._retrier.will_retry(failure)))
        return failure

    async def _take_turns(self, prompts: Sequence[Message]) -> None:
        answer = await self._turn(prompts, would_stop=False)
        while await self._conversation.may_go_on() and (
            answer.tool_calls or (self._queues and answer.stop_reason != "length")
        ):
            answer = await self._turn((), would_stop=not answer.tool_calls)

    async def _turn(self, prompts: Sequence[Message], *, would_stop: bool) -> AssistantMessage:
        self._budget.check()
        self._emit(events.TurnStart())
        queued = self._queues.take(would_stop=would_stop)
        for message in (*self._conversation.due_messages(), *prompts, *queued):
            self._add(message)
        request = await self._conversation.next_request()
        answer, results = blank_answer(request), list[ToolResultMessage]()

        def add_result(result: ToolResultMessage) -> None:
            results.append(result)
            self._add(result)

        try:
            await self._ask(request, answer)
            await self._dispatcher.answer(_vetted_calls(answer, request), add_result)
        finally:
            self._emit(events.TurnEnd(answer, results))
        return answer

    async def _ask(self, request: Request, answer: AssistantMessage) -> None:
        self._emit(events.MessageStart(answer.model_copy(update={"content": []})))
        started = time.perf_counter()
        try:
            await self._provider.respond(request, answer, self._emit)
        except asyncio.CancelledError:
            answer.stop_reason, answer.error_message = "aborted", "The request was aborted."
            raise
        except Exception as error:
            failure = as_failure(error)
            answer.stop_reason, answer.error_message = "error", str(failure)
            raise failure from error
        finally:
            answer.duration_ms = round((time.perf_counter() - started) * 1000)
            self._budget.cost += answer.usage.cost.total
            self._keep(answer)
        self._budget.turns += 1
        self._retrier.settle(None)

    def _add(self, message: Message) -> None:
        self._emit(events.MessageStart(message))
        self._keep(message)

    def _keep(self, message: Message) -> None:
        self._conversation.record(message)
        self._recorded.append(message)
        self._emit(events.MessageEnd(message))


def blank_answer(request: Request) -> AssistantMessage:
    """An empty message for a provider to stream into."""
    model = request.model
    return AssistantMessage(
        api=model.api, provider=model.provider, model=model.id, thinking_level=request.thinking
    )


def _vetted_calls(answer: AssistantMessage, request: Request) -> list[ToolCall]:
    """The answer's calls. Those that are cut short, or to a tool not on offer, will fail unrun."""
    offered = [tool.name for tool in request.tools]

    def vetted(call: ToolCall) -> ToolCall:
        if answer.stop_reason == "length":
            fault = CUT_CALL
        elif call.name not in offered:
            fault = f"You have no tool {call.name!r}. Your tools: {', '.join(offered) or 'none'}."
        else:
            return call
        return call.model_copy(update={"malformed": fault})

    return [vetted(call) for call in answer.tool_calls]

"""The harness's side of the loop: what each request holds, and what to do when the loop stops."""

import asyncio
from collections.abc import Callable, Sequence

from pinfold.core.budget import BudgetSpent
from pinfold.core.compaction import CompactionError
from pinfold.core.events import Emit
from pinfold.core.loop import Loop
from pinfold.core.messages import AssistantMessage, ToolResultMessage, UserMessage, text_of
from pinfold.core.model import Model, Provider, ProviderError, Request, ThinkingLevel
from pinfold.core.queues import Queues
from pinfold.core.session import Message, Session, SessionError
from pinfold.harness.compactor import Compactor
from pinfold.harness.hooks import Hooks
from pinfold.harness.runs import Outcome
from pinfold.harness.toolbox import Toolbox
from pinfold.isolation import SandboxUnavailable


class Conversation:
    """A change to any public attribute holds from the next request on."""

    def __init__(
        self,
        session: Session,
        model: Model,
        toolbox: Toolbox,
        compactor: Compactor,
        system_prompt: Callable[[], str],
        block_images: bool,
        provider: Provider,
        hooks: Callable[[], Hooks],
    ) -> None:
        self.session = session
        self.model = model
        self.thinking: ThinkingLevel = "off"
        self.held_back: list[Message] = []
        """What came in mid-turn, and must not get between a call and its result."""
        self._toolbox, self._compactor, self._system_prompt = toolbox, compactor, system_prompt
        self._block_images, self._provider, self._hooks = block_images, provider, hooks
        self._prompt_for_run: str | None = None
        self._answer: AssistantMessage | None = None
        self._answer_id = ""
        self._has_made_room = False
        self._call_failed = False

    def due_messages(self) -> Sequence[Message]:
        self._record_held_back()
        change = self.session.context.prompt.change_to(self._system(), self._toolbox.specs())
        return [change] if change else []

    async def next_request(self) -> Request:
        sandbox = self._toolbox.sandbox
        await sandbox.bring_home()
        if sandbox.checkpoint and not sandbox.is_idle:
            # A server in the sandbox can change files with no command or write of ours.
            await sandbox.checkpoint()
        if self._call_failed:
            self._call_failed = False
            # If the sandbox cannot start, this raises, and the model is not left to flounder.
            await sandbox.facts()
        await self._compactor.compact_if_due(self.session, self.model)
        return Request(
            # Providers leave images out for a model that takes none.
            self.model.model_copy(update={"input": ["text"]}) if self._block_images else self.model,
            self._system(),
            self.session.context.messages,
            self._toolbox.specs(),
            self.thinking,
            session_id=self.session.id,
        )

    async def respond(self, request: Request, answer: AssistantMessage, emit: Emit) -> None:
        await self._hooks().respond(self._provider, request, answer, emit)

    async def may_go_on(self) -> bool:
        return await self._hooks().may_go_on()

    def record(self, message: Message) -> None:
        entry = self.session.append_message(message)
        if isinstance(message, AssistantMessage):
            self._answer, self._answer_id = message, entry["id"]
            self._has_made_room &= message.stop_reason not in ("stop", "toolUse")
        elif isinstance(message, ToolResultMessage):
            self._call_failed |= message.is_error

    async def run(self, loop: Loop, queues: Queues, prompt: UserMessage) -> Outcome:
        """Work until nothing is left to do. Cancellation, too, ends in an `Outcome`."""
        self._answer, self._has_made_room = None, False
        try:
            prompts = await self._opening(prompt)
            while True:
                await self._run_with_room(loop, prompts)
                await self._compactor.compact_if_due(self.session, self.model)
                await self._hooks().before_settle()
                # A message may have been queued while the summary was being written.
                if not (prompts := queues.take(would_stop=True)):
                    return Outcome(self._answer)
        except asyncio.CancelledError:
            return Outcome(self._answer, aborted=True)
        except (ProviderError, BudgetSpent, SessionError, SandboxUnavailable) as error:
            return Outcome(self._answer, error)
        finally:
            self._record_held_back()

    async def _opening(self, prompt: UserMessage) -> Sequence[Message]:
        try:
            more, self._prompt_for_run = await self._hooks().before_run(prompt, self._system_prompt)
        except asyncio.CancelledError:
            self.held_back.append(prompt)  # It was accepted, so it is recorded.
            raise
        return [prompt, *more]

    def _system(self) -> str:
        return self._prompt_for_run or self._system_prompt()

    async def _run_with_room(self, loop: Loop, prompts: Sequence[Message]) -> None:
        """Run the loop. If the context overflows, compact it and try once more."""
        while failure := await loop.run(prompts) or self._cut_short():
            if failure.kind != "overflow":
                raise failure
            if advice := await self._make_room():
                raise ProviderError(f"{failure} ({advice})", "overflow")
            prompts = ()

    def _cut_short(self) -> ProviderError | None:
        answer = self._answer
        if answer is None or answer.stop_reason != "length":
            return None
        what = "was cut short" if text_of(answer.content).strip() else "never began"
        cause = (
            f"The answer {what}: the model ran out of output tokens after {answer.usage.output:,}."
        )
        if answer.usage.output < self.model.max_tokens:
            # It had not used its allowance, so it was the context window that filled up.
            return ProviderError(cause, "overflow")
        return ProviderError(f"{cause} Lower --thinking, or raise maxTokens in models.json.")

    async def _make_room(self) -> str | None:
        """None if there is now more room, else why not and what to do."""
        way_out = "send less, or use a model with a larger context window"
        if self._has_made_room:
            return f"compaction did not help: {way_out}"
        if not self._compactor.settings.enabled:
            return f"automatic compaction is off: turn it on, {way_out}"
        if not self._compactor.can_help(self.session, self.model):
            return f"there is nothing to compact: {way_out}"
        self._has_made_room = True
        self.session.append_context_edit(self._answer_id)
        try:
            await self._compactor.compact(self.session, self.model, "overflow")
        except CompactionError as error:
            return f"compaction failed. {error}"
        return None

    def _record_held_back(self) -> None:
        while self.held_back:
            self.session.append_message(self.held_back.pop(0))

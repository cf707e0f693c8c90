"""Decides when a session is compacted, and gets the summaries with retries and events."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal

from pinfold.core import compaction, events
from pinfold.core.budget import Budget
from pinfold.core.compaction import Compaction, CompactionError, CompactionSettings, Summary
from pinfold.core.loop import blank_answer
from pinfold.core.messages import AssistantMessage, Json
from pinfold.core.model import Model, Provider, Request
from pinfold.core.retry import Retrier, RetrySettings, as_failure
from pinfold.core.session import Item, Session
from pinfold.harness.hooks import Cancelled, Hooks


class Compactor:
    def __init__(
        self,
        settings: CompactionSettings,
        provider: Provider,
        retry: RetrySettings,
        budget: Budget,
        emit: events.Emit,
        hooks: Callable[[], Hooks],
    ) -> None:
        self._hooks = hooks
        self.settings = settings
        self.is_running = False
        self._provider, self._retry, self._budget, self._emit = provider, retry, budget, emit
        self._failed_at_tokens = 0

    async def compact(
        self,
        session: Session,
        model: Model,
        reason: events.CompactionReason,
        instructions: str | None = None,
    ) -> Compaction:
        """Raises `CompactionError`, and then the session is as it was."""

        async def write(older: list[Item]) -> Summary | None:
            try:
                return await self._hooks().before_compact(reason, instructions, older)
            except Cancelled as cancelled:
                raise CompactionError(str(cancelled)) from None

        ask = partial(self._ask, "compaction", reason)
        end = events.CompactionEnd(reason)
        self.is_running = True
        self._emit(events.CompactionStart(reason))
        try:
            result = await compaction.compact(
                session, model, self.settings, ask, instructions, write
            )
            end.result, end.will_retry = result, reason == "overflow"
        except asyncio.CancelledError:
            end.aborted = True
            raise
        except Exception as error:
            end.error_message = str(error)
            raise
        finally:
            self.is_running = False
            self._emit(end)
        self._failed_at_tokens = 0
        return result

    async def compact_if_due(self, session: Session, model: Model) -> None:
        """A failure here stops nothing, since the context may well still fit."""
        tokens = session.context.tokens
        if not self.settings.is_due(tokens, model) or self._budget.reached:
            return
        # Paying for the same failure on every turn helps nobody: wait until the context has grown.
        has_just_failed = self._failed_at_tokens <= tokens < self._failed_at_tokens * 1.05
        if not has_just_failed and self.can_help(session, model):
            try:
                await self.compact(session, model, "threshold")
            except CompactionError:
                self._failed_at_tokens = tokens

    def can_help(self, session: Session, model: Model) -> bool:
        """Whether automatic compaction is on, and has something to summarise."""
        try:
            compaction.plan_compaction(session.context, model, self.settings)
        except compaction.NothingToCompact:
            return False
        return self.settings.enabled

    async def move(
        self,
        session: Session,
        model: Model,
        entry_id: str | None,
        instructions: str | None,
        given: Summary | None,
    ) -> Json | None:
        """Go to another entry with a summary of the branch that is left. Returns its entry."""
        ask = partial(self._ask, "branchSummary", None)
        self.is_running = True
        try:
            return await compaction.move(session, entry_id, model, ask, instructions, given)
        finally:
            self.is_running = False

    async def _ask(
        self,
        source: Literal["compaction", "branchSummary"],
        reason: events.CompactionReason | None,
        request: Request,
    ) -> AssistantMessage:
        retrier = Retrier(self._retry, self._announce_retry)
        try:
            while True:
                answer = blank_answer(request)
                try:
                    await self._provider.respond(request, answer, lambda event: None)
                    return answer
                except Exception as error:
                    if not await retrier.wait(failure := as_failure(error)):
                        raise failure from error
                finally:
                    self._budget.cost += answer.usage.cost.total
                self._emit(events.SummarizationRetryAttemptStart(source, reason))
        finally:
            retrier.settle(None)

    def _announce_retry(self, event: events.Event) -> None:
        if isinstance(event, events.AutoRetryStart):
            self._emit(events.SummarizationRetryScheduled(**vars(event)))
        else:
            self._emit(events.SummarizationRetryFinished())

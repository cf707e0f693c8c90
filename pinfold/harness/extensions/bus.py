"""Gets events to their handlers, in the order of the events and then of the extensions."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from pinfold.core.events import Event
from pinfold.harness.extensions.events import Block, Cancel, check_fields, decisions
from pinfold.harness.extensions.failures import Failure, blamed_on, called
from pinfold.harness.extensions.registry import Handler

_delivering: ContextVar[Event | None] = ContextVar("delivering", default=None)


class Bus:
    def __init__(
        self, handlers: Mapping[str, Sequence[Handler]], report: Callable[[Failure], None]
    ) -> None:
        self.handlers, self.report = handlers, report
        self._backlog: deque[Event | asyncio.Event] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._current: Event | None = None

    def wants(self, *kinds: type[Event]) -> bool:
        return any(kind.type in self.handlers for kind in kinds)

    def tell(self, event: Event) -> None:
        """Queue news. The agent goes on meanwhile, as far as its next `caught_up`."""
        if event.type in self.handlers:
            self._backlog.append(event)
            self._worker = self._worker or asyncio.create_task(self._deliver())

    async def caught_up(self) -> None:
        # A handler that calls a tool, or runs a prompt, must not wait for itself.
        is_handler = self._current is not None and _delivering.get() is self._current
        if self._worker and not is_handler:
            self._backlog.append(reached := asyncio.Event())
            await reached.wait()

    def stop(self) -> None:
        """Drop the news that is left. A handler that has asked for a reload may finish."""
        if self._worker and self._worker is not asyncio.current_task():
            self._worker.cancel()

    async def guard(self, event: Event) -> Any:
        """The first handler's decision, if any. Raises the `Failure` of one that fails."""
        await self.caught_up()
        for handler in self.handlers.get(event.type, ()):
            if (decision := await self.call(handler, event)) is not None:
                return decision
        return None

    async def consult(self, event: Event) -> Any:
        """As `guard`, but a handler that fails is reported and passed over."""
        await self.caught_up()
        for handler in self.handlers.get(event.type, ()):
            try:
                if (decision := await self.call(handler, event)) is not None:
                    return decision
            except Failure as failure:
                self.report(failure)
        return None

    async def call(self, handler: Handler, event: Event) -> Any:
        """One handler's decision. If it fails, the event's fields are put back."""
        before = {k: list(v) if isinstance(v, list) else v for k, v in vars(event).items()}
        try:
            with blamed_on(handler.source, event.type, handler.function):
                returned = await called(handler.function, event)
                # To ignore `{"block": True}` would let the call through.
                if not (returned is None or isinstance(returned, decisions(event))):
                    raise TypeError(_misreturned(event, returned))
                check_fields(event)
        except Failure:
            vars(event).update(before)
            raise
        return returned

    async def _deliver(self) -> None:
        try:
            while self._backlog:
                if isinstance(item := self._backlog.popleft(), asyncio.Event):
                    item.set()
                    continue
                _delivering.set(item)
                self._current = item
                for source, function in self.handlers[item.type]:
                    try:
                        with blamed_on(source, item.type, function):
                            if isinstance(await called(function, item), Block | Cancel):
                                raise TypeError("This event is only news, and stops nothing.")
                    except Failure as failure:
                        self.report(failure)
        finally:
            self._worker = self._current = None
            while self._backlog:
                if isinstance(item := self._backlog.popleft(), asyncio.Event):
                    item.set()


def _misreturned(event: Event, returned: object) -> str:
    kinds = decisions(event)
    names = [kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else [kinds])]
    return (
        f"It returned a {type(returned).__name__}. Return {' or '.join([*names, 'None'])}, "
        "and change the event's fields to transform it."
    )

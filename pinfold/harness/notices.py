"""Passes what the sandbox has to say on to the user, the model and the record."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pinfold.core.dispatcher import Invocation
from pinfold.core.events import Event, ToolExecutionEnd, ToolExecutionStart
from pinfold.core.messages import Text, text_of
from pinfold.core.session import Session, SessionError
from pinfold.core.tool import ToolResult
from pinfold.isolation import Notice

DENIAL = "pinfold-denial"
"""The `customType` of a denial's session entry."""
MAX_TOLD = 10
"""A script can be denied a thousand times, and the point of a script is a short result."""


class Notices:
    """Give `receive` to the sandbox, `watch` the events, and `annotate` as a result hook."""

    def __init__(self, show: Callable[[Notice], None]) -> None:
        self.session: Callable[[], Session] | None = None
        """Gives the session in which denials are recorded."""
        self._show = show
        self._running = 0
        self._untold: dict[str, None] = {}

    def receive(self, notice: Notice) -> None:
        if notice.message in self._untold:
            return
        self._show(notice)
        if notice.kind == "denied" and self.session:
            # A session that cannot be written stops the run at its next message.
            with suppress(SessionError):
                self.session().append_custom(DENIAL, {"message": notice.message})
        if notice.kind != "progress" and self._running:
            self._untold[notice.message] = None

    def watch(self, event: Event) -> None:
        if isinstance(event, ToolExecutionStart) and event.parent_tool_call_id is None:
            self._running += 1
        elif isinstance(event, ToolExecutionEnd) and event.parent_tool_call_id is None:
            self._running -= 1
            if not self._running:
                self._untold.clear()

    async def annotate(self, call: Invocation, result: ToolResult) -> ToolResult:
        if call.parent_id is not None or not self._untold:
            return result
        said = text_of(result.content)
        self._untold = {message: None for message in self._untold if message not in said}
        # A call that overlaps this one may be the cause, and about to say so itself.
        if self._running > 1 or not self._untold:
            return result
        lines = [f"[{message}]" for message in list(self._untold)[:MAX_TOLD]]
        if (more := len(self._untold) - MAX_TOLD) > 0:
            lines.append(f"[The sandbox had {more} more such notices.]")
        return replace(result, content=[*result.content, Text(text="\n".join(lines))])

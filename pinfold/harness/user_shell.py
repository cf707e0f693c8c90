"""Commands that the user runs. They meet the same hooks and sandbox as the model's."""

import asyncio
from collections.abc import Callable

from pinfold.core.dispatcher import Dispatcher
from pinfold.core.events import BashExecutionUpdate, Emit
from pinfold.core.messages import text_of
from pinfold.core.session import BashExecution, Message
from pinfold.core.tool import ToolError, ToolResult, printable
from pinfold.harness.hooks import Hooks
from pinfold.harness.toolbox import Toolbox
from pinfold.tools import Bash


class UserShell:
    def __init__(
        self,
        toolbox: Toolbox,
        record: Callable[[Message], None],
        emit: Emit,
        hooks: Callable[[], Hooks],
    ) -> None:
        self._hooks = hooks
        self._toolbox, self._record, self._emit = toolbox, record, emit
        self._running: dict[asyncio.Event, asyncio.Event] = {}
        """For each command, the event that aborts it and the one that says it is recorded."""

    async def run(self, command: str, exclude_from_context: bool, id: str | None) -> BashExecution:
        # Taking bash from the model does not take it from the user.
        if (bash := self._toolbox.known.get("bash")) is None:
            raise ToolError("This sandbox has no shell. Pick one that has with --sandbox.")
        shared = self._toolbox.dispatcher
        if isinstance(bash, Bash) and shared.shows_progress:
            bash = bash.streaming_to(lambda delta: self._emit(BashExecutionUpdate(id, delta)))
        dispatcher = Dispatcher([self._hooks().users_shell(bash, exclude_from_context)])
        dispatcher.call_hooks, dispatcher.result_hooks = shared.call_hooks, shared.result_hooks
        abort = asyncio.Event()
        self._running[abort] = asyncio.Event()
        try:
            result = await dispatcher.call(
                "bash", {"command": command}, call_id="user", abort=abort
            )
            execution = _execution(command, result, abort.is_set())
            execution.exclude_from_context = exclude_from_context or None
            if execution.output and not shared.shows_progress:
                self._emit(BashExecutionUpdate(id, execution.output))
            self._record(execution)
            return execution
        finally:
            self._running.pop(abort).set()

    async def abort(self) -> None:
        running = dict(self._running)
        for abort in running:
            abort.set()
        for recorded in running.values():
            await recorded.wait()


def _execution(command: str, result: ToolResult, aborted: bool) -> BashExecution:
    details = result.details or {}
    execution = BashExecution(
        command=command,
        truncated="truncation" in details,
        full_output_path=details.get("fullOutputPath"),
    )
    match result.value:
        case {"output": str(output), "exit_code": int(code)}:
            execution.output, execution.exit_code = printable(output), code
        case _ if aborted:
            # The last block is the dispatcher's note of the abort.
            execution.output, execution.cancelled = text_of(result.content[:-1]), True
        case _ if result.is_error:
            raise ToolError(text_of(result.content))
        case _:
            execution.output, execution.exit_code = text_of(result.content), 0
    if execution.truncated:
        # The message has fields for what the tool's closing hint says.
        execution.output = execution.output.rpartition("\n\n[Showing ")[0] or execution.output
    return execution

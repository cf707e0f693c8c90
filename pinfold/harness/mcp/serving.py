"""Offers `codemode`, and through it all of a toolbox, to another agent over MCP."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from pinfold import __version__
from pinfold.core.events import Emit, Event, ToolExecutionEnd, ToolExecutionStart
from pinfold.core.messages import Content, Text
from pinfold.core.tool import ToolResult
from pinfold.harness.toolbox import Toolbox

PROGRESS_SECONDS = 0.25
HEARTBEAT_SECONDS = 5
"""Clients give up on a call that stays silent, so progress is sent even when there is no news."""

OneRun = Callable[[str], AbstractAsyncContextManager[object]]


class _Tally:
    """What a script has done so far."""

    def __init__(self) -> None:
        self.finished = 0
        self.running: dict[str, str] = {}

    def __str__(self) -> str:
        waiting = ", ".join(sorted(set(self.running.values()))[:5])
        return f"Calls done: {self.finished}" + (f"; running: {waiting}" if waiting else "")


class Service:
    """`one_run` encloses each call, as the unit that `pinfold undo` takes back."""

    def __init__(self, toolbox: Toolbox, one_run: OneRun, listener: Emit) -> None:
        self._toolbox, self._one_run, self._listener = toolbox, one_run, listener
        self._tallies: dict[str, _Tally] = {}
        self._numbers = itertools.count(1)

    async def serve(self, stdin: Any, stdout: Any) -> None:
        """Until the input ends. It gives lines; the output has async `write` and `flush`."""
        dispatcher = self._toolbox.dispatcher
        emit = dispatcher.emit

        def watch(event: Event) -> None:
            self._count(event)
            self._listener(event)
            emit(event)

        dispatcher.emit = watch
        server = Server(
            "pinfold",
            version=__version__,
            instructions=f"Runs JavaScript that works on {self._toolbox.sandbox.cwd} "
            f"through Pinfold's tools (sandbox: {self._toolbox.sandbox.name}).",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        async with stdio_server(stdin, stdout) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, context: object, request: object) -> types.ListToolsResult:
        spec = self._toolbox.dispatcher.tools["codemode"].spec
        tool = types.Tool(
            name=spec.name, description=spec.description, input_schema=spec.parameters
        )
        return types.ListToolsResult(tools=[tool])

    async def _call_tool(
        self, context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if request.name != "codemode":
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {request.name!r}, only codemode."
            )
        call_id, abort = f"mcp-{next(self._numbers)}", asyncio.Event()
        tally = self._tallies[call_id] = _Tally()
        # A task of its own, since the SDK's cancellation would interrupt its clean-up as well.
        running = asyncio.create_task(self._run(request.arguments, call_id, abort))
        try:
            steps, said, said_at = itertools.count(1), "", 0.0
            while not (await asyncio.wait([running], timeout=PROGRESS_SECONDS))[0]:
                if str(tally) != said or time.monotonic() - said_at > HEARTBEAT_SECONDS:
                    said, said_at = str(tally), time.monotonic()
                    await context.session.report_progress(next(steps), None, said)
        finally:
            abort.set()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([running])
            del self._tallies[call_id]
        result = running.result()
        return types.CallToolResult(
            content=list(map(_block, result.content)),
            is_error=result.is_error,
            _meta={"pinfold/usage": result.usage.to_json()} if result.usage else None,
        )

    async def _run(self, arguments: object, call_id: str, abort: asyncio.Event) -> ToolResult:
        try:
            async with self._one_run("mcp serve"):
                call = self._toolbox.dispatcher.call
                return await call("codemode", arguments, call_id=call_id, abort=abort)
        except OSError as error:
            return ToolResult.of(str(error), is_error=True)

    def _count(self, event: Event) -> None:
        if not isinstance(event, ToolExecutionStart | ToolExecutionEnd):
            return
        if tally := self._tallies.get(event.parent_tool_call_id or ""):
            if isinstance(event, ToolExecutionStart):
                tally.running[event.tool_call_id] = event.tool_name
            else:
                tally.running.pop(event.tool_call_id, None)
                tally.finished += 1


def _block(block: Content) -> types.TextContent | types.ImageContent:
    if isinstance(block, Text):
        return types.TextContent(text=block.text)
    return types.ImageContent(data=block.data, mime_type=block.mime_type)

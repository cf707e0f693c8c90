"""The built-in tools on a real sandbox, called as a model and as a script would."""

import asyncio
import json
from contextlib import asynccontextmanager

from pinfold.core.dispatcher import Dispatcher
from pinfold.core.messages import text_of
from pinfold.isolation import open_sandbox
from pinfold.tools import MemoryStore, builtin_tools, run_script


class Kit:
    def __init__(self, sandbox, shell, options):
        self.sandbox, self.events, self.store = sandbox, [], MemoryStore()
        tools = builtin_tools(
            sandbox, shell=shell, powershell=shell, options=options, store=self.store
        )
        self.dispatcher = Dispatcher(tools, self.events.append)

    async def call(self, name, /, **arguments):
        return await self.dispatcher.call(name, arguments)

    async def text(self, name, /, **arguments):
        """What the model reads of a call that must succeed."""
        result = await self.call(name, **arguments)
        assert not result.is_error, text_of(result.content)
        return text_of(result.content)

    async def error(self, name, /, **arguments):
        """What the model reads of a call that must fail."""
        result = await self.call(name, **arguments)
        assert result.is_error, text_of(result.content)
        return text_of(result.content)

    async def script(self, code):
        result = await run_script(self.dispatcher, code)
        assert result.ok, result.error
        return result.value

    async def in_script(self, name, /, **arguments):
        return await self.script(f"return await tools.{name}({json.dumps(arguments)})")

    async def rejection(self, name, /, **arguments):
        """The message with which a call rejects in a script."""
        return await self.script(
            f"try {{ await tools.{name}({json.dumps(arguments)}) }}"
            "catch (error) { return error.message } throw Error('it resolved')"
        )

    def updates(self, name):
        return [
            event.partial_result
            for event in self.events
            if event.type == "tool_execution_update" and event.tool_name == name
        ]


@asynccontextmanager
async def open_kit(workspace, backend="host", options=None, **sandbox_options):
    async with open_sandbox(backend, workspace=workspace, **sandbox_options) as sandbox:
        yield Kit(sandbox, await sandbox.has_shell(), options)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def is_running(kit, pid):
    state = await kit.sandbox.exec(["sh", "-c", f"kill -0 {int(pid)}"])
    return state.exit_code == 0

"""`write`: give a file new content."""

import asyncio

from pinfold.core.tool import Arguments, Tool, ToolContext, ToolError, ToolResult
from pinfold.isolation import Sandbox
from pinfold.tools.paths import sandbox_path
from pinfold.tools.text import counted, encode


class WriteArguments(Arguments):
    path: str
    content: str


class Write(Tool):
    name = "write"
    description = "Create a file, with its folders, or replace all its content."
    accepts = WriteArguments

    def __init__(self, sandbox: Sandbox, queue: asyncio.Lock) -> None:
        self._sandbox, self._queue = sandbox, queue

    async def run(self, arguments: WriteArguments, context: ToolContext) -> ToolResult:
        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give the path of a file in it.")
        async with self._queue:
            path = await sandbox_path(self._sandbox, arguments.path)
            data = encode(arguments.content)
            await self._sandbox.write_file(path, data)
        return ToolResult.of(f"Wrote {counted(len(data), 'byte')} to {path}.")

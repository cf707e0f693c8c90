"""The built-in tools, each written once over `Sandbox`."""

import asyncio

from pinfold.core.tool import Tool
from pinfold.isolation import Sandbox
from pinfold.tools.bash import Bash
from pinfold.tools.codemode import CodemodeTool, run_script
from pinfold.tools.edit import Edit
from pinfold.tools.find import Find
from pinfold.tools.grep import Grep
from pinfold.tools.ls import Ls
from pinfold.tools.options import ToolOptions
from pinfold.tools.powershell import PowerShell
from pinfold.tools.read import Read
from pinfold.tools.spill import SpillFolder
from pinfold.tools.store import MemoryStore, Store
from pinfold.tools.write import Write

__all__ = [
    "Bash",
    "CodemodeTool",
    "MemoryStore",
    "Store",
    "ToolOptions",
    "builtin_tools",
    "run_script",
]


def builtin_tools(
    sandbox: Sandbox,
    *,
    shell: bool,
    powershell: bool = False,
    options: ToolOptions | None = None,
    store: Store | None = None,
) -> list[Tool]:
    """Every tool that the sandbox can serve. Making them does not wait for it to start."""
    options = options or ToolOptions()
    spills = SpillFolder(sandbox)
    # One queue for all files: it holds however a file is spelt or linked, at no round trip.
    write_queue = asyncio.Lock()
    tools = [
        Read(sandbox, options),
        *([Bash(sandbox, options, spills)] if shell else []),
        *([PowerShell(sandbox, options, spills)] if powershell else []),
        Edit(sandbox, write_queue),
        Write(sandbox, write_queue),
        Grep(sandbox),
        Find(sandbox),
        Ls(sandbox),
    ]
    codemode = CodemodeTool(options, MemoryStore() if store is None else store, spills)
    codemode.describe(tools)
    return [*tools, codemode]

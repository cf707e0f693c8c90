"""MCP in both directions. A run with no mcp.json imports no more of it than this file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pinfold.harness.commands import Command
from pinfold.harness.extensions import Extensions
from pinfold.harness.options import ToolChoice
from pinfold.harness.toolbox import Toolbox
from pinfold.isolation.plan import Notify

FILE = "mcp.json"

Purpose = Literal["agent", "run", "serve"]


@asynccontextmanager
async def connected_servers(
    extensions: Extensions, toolbox: Toolbox, choice: ToolChoice, notify: Notify, purpose: Purpose
) -> AsyncIterator[None]:
    """In this block the servers are `toolbox.mcp`. They connect in the background."""

    async def load() -> None:
        await close()
        project = extensions.project
        if (project.agent_dir / FILE).exists() or project.trusted_file(FILE):
            from pinfold.harness.mcp.servers import Servers

            toolbox.mcp = servers = Servers(project, toolbox, choice, notify, purpose)
            toolbox.codemode.upstreams = servers if servers.usable() else None
            extensions.outside["MCP servers"] = servers.outside
            servers.start()

    async def close() -> None:
        if (servers := toolbox.mcp) is not None:
            toolbox.mcp = toolbox.codemode.upstreams = None
            toolbox.supply((), ())
            del extensions.outside["MCP servers"]
            await servers.close()

    extensions.on_reload.append(load)
    try:
        await load()
        yield
    finally:
        await close()


def mcp_command(extensions: Extensions, toolbox: Toolbox) -> list[Command]:
    """`/mcp`, if there are servers."""
    if (servers := toolbox.mcp) is None:
        return []
    from pinfold.harness.mcp.status import command

    return [command(servers, extensions.ui)]

"""What an MCP call costs from a script, against the same call made with the SDK's own client.

Both sides talk to the reference servers over stdio, in alternating rounds.
Run it as `python benchmarks/mcp_calls.py`. It exits with 1 if the target is missed.
"""

import asyncio
import json
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcp import Client, StdioServerParameters
from measure import elapsed_ms, node, peer_package, print_table

from pinfold.harness.extensions import load_extensions
from pinfold.harness.opening import start_tools
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import SandboxOptions
from pinfold.harness.toolbox import Toolbox
from pinfold.tools import run_script

TARGET = 1.2
ROUNDS = 11
LINE, LINES = "x" * 99 + "\n", 1000


class Work(NamedTuple):
    name: str
    server: str
    tool: str
    arguments: dict[str, str]
    calls: int
    at_once: bool = False
    in_script: str = ""
    """The arguments as JavaScript: compiling a 100 KB literal is no part of a call's cost."""


def all_work(big_file: Path) -> list[Work]:
    small, big = {"message": "hello"}, {"message": LINE * LINES}
    big_in_script = f"{{message: {json.dumps(LINE)}.repeat({LINES})}}"
    return [
        Work("200 calls in turn", "everything", "echo", small, 200),
        Work("200 calls at once", "everything", "echo", small, 200, at_once=True),
        Work("20 results of 100 KB", "filesystem", "read_text_file", {"path": str(big_file)}, 20),
        Work("20 arguments of 100 KB", "everything", "echo", big, 20, in_script=big_in_script),
    ]


async def from_script(toolbox: Toolbox, work: Work) -> None:
    call = f"tools.mcp__{work.server}__{work.tool}(args)"
    together = f"const all = await Promise.all(Array.from({{length: {work.calls}}}, () => {call}));"
    in_turn = f"const all = []; while (all.length < {work.calls}) all.push(await {call});"
    code = f"const args = {work.in_script or json.dumps(work.arguments)};"
    code += together if work.at_once else in_turn
    code += "return all.filter((each) => !each.isError && each.content[0].text).length"
    result = await run_script(toolbox.dispatcher, code)
    assert result.value == work.calls, result.error


async def with_sdk(client: Client, work: Work) -> None:
    call = partial(client.call_tool, work.tool, work.arguments)
    if work.at_once:
        results = await asyncio.gather(*(call() for _ in range(work.calls)))
    else:
        results = [await call() for _ in range(work.calls)]
    assert not any(result.is_error for result in results)


async def medians(*sides: Callable[[], Awaitable[None]]) -> list[float]:
    rounds = [[await elapsed_ms(side) for side in sides] for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def arguments_for(server: str, *rest: str) -> list[str]:
    return [str(peer_package(f"@modelcontextprotocol/server-{server}") / "dist/index.js"), *rest]


async def main(scratch: Path) -> bool:
    agent_dir, workspace = scratch / "agent", scratch / "project"
    agent_dir.mkdir()
    workspace.mkdir()
    (big_file := workspace / "big.txt").write_text(LINE * LINES)
    servers = {
        "everything": arguments_for("everything"),
        "filesystem": arguments_for("filesystem", str(workspace)),
    }
    entries = {name: {"command": node(), "args": args} for name, args in servers.items()}
    (agent_dir / "mcp.json").write_text(json.dumps({"mcpServers": entries}))
    extensions = await load_extensions(workspace, agent_dir, SandboxOptions(), lambda notice: None)
    rows = []
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        toolbox = await enter(start_tools(extensions, ToolChoice(), lambda notice: None))
        clients = {
            name: await enter(
                Client(StdioServerParameters(command=node(), args=args), mode="legacy")
            )
            for name, args in servers.items()
        }
        for work in all_work(big_file):
            ours, theirs = await medians(
                partial(from_script, toolbox, work), partial(with_sdk, clients[work.server], work)
            )
            rows.append([work.name, ours, theirs, f"{ours / theirs:.2f}x", ours <= TARGET * theirs])
    print_table(["Work", "Script, ms", "SDK, ms", "Cost", f"Within {TARGET}x"], rows)
    return all(row[-1] for row in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(main(Path(folder).resolve())) else 1)

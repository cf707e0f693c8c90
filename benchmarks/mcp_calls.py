"""What an MCP call costs from a script, against the same call made with the SDK's own client.

Both sides talk to the reference "everything" server over stdio, in alternating rounds.
Run it as `python benchmarks/mcp_calls.py`. It exits with 1 if the target is missed.
"""

import asyncio
import json
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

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
WORK = [
    ("200 calls in turn", 200, 10, False),
    ("200 calls at once", 200, 10, True),
    ("20 calls of 100 KB in turn", 20, 100_000, False),
]


async def from_script(toolbox: Toolbox, count: int, size: int, at_once: bool) -> None:
    call = "tools.mcp__everything__echo({message})"
    together = f"const all = await Promise.all(Array.from({{length: {count}}}, () => {call}));"
    in_turn = f"const all = []; while (all.length < {count}) all.push(await {call});"
    code = f"const message = 'x'.repeat({size}); {together if at_once else in_turn}"
    code += "return all.filter((each) => each.content[0].text.length > message.length).length"
    result = await run_script(toolbox.dispatcher, code)
    assert result.value == count, result.error


async def with_sdk(client: Client, count: int, size: int, at_once: bool) -> None:
    call = partial(client.call_tool, "echo", {"message": "x" * size})
    if at_once:
        results = await asyncio.gather(*(call() for _ in range(count)))
    else:
        results = [await call() for _ in range(count)]
    assert not any(result.is_error for result in results)


async def medians(*sides: Callable[[], Awaitable[None]]) -> list[float]:
    rounds = [[await elapsed_ms(side) for side in sides] for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


async def main(scratch: Path) -> bool:
    script = peer_package("@modelcontextprotocol/server-everything") / "dist/index.js"
    server = StdioServerParameters(command=node(), args=[str(script)])
    agent_dir, workspace = scratch / "agent", scratch / "project"
    agent_dir.mkdir()
    workspace.mkdir()
    entry = {"command": server.command, "args": server.args}
    (agent_dir / "mcp.json").write_text(json.dumps({"mcpServers": {"everything": entry}}))
    extensions = await load_extensions(workspace, agent_dir, SandboxOptions(), lambda notice: None)
    rows = []
    async with (
        start_tools(extensions, ToolChoice(), lambda notice: None) as toolbox,
        Client(server, mode="legacy") as client,
    ):
        for name, count, size, at_once in WORK:
            shape = count, size, at_once
            ours, theirs = await medians(
                partial(from_script, toolbox, *shape), partial(with_sdk, client, *shape)
            )
            rows.append([name, ours, theirs, f"{ours / theirs:.2f}x", ours <= TARGET * theirs])
    print_table(["Work", "Script, ms", "SDK, ms", "Cost", f"Within {TARGET}x"], rows)
    return all(row[-1] for row in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(main(Path(folder).resolve())) else 1)

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOY = Path(__file__).with_name("toy.py")
MODULES = Path(os.environ.get("PINFOLD_PEERS") or ROOT / "benchmarks").absolute() / "node_modules"


def toy(*habits, **fields):
    return {"command": sys.executable, "args": ["-IS", str(TOY), *map(str, habits)], **fields}


def node_program(path):
    if not (shutil.which("node") and (MODULES / path).exists()):
        pytest.skip(f"needs Node and {path}: run `npm install --ignore-scripts` in benchmarks/")
    return [shutil.which("node"), str(MODULES / path)]


def reference(name, *arguments):
    """One of the reference servers from npm."""
    command, script = node_program(f"@modelcontextprotocol/server-{name}/dist/index.js")
    return {"command": command, "args": [script, *map(str, arguments)]}


def configure_servers(folder, **servers):
    folder.mkdir(exist_ok=True)
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


async def result_of(agent, code):
    """The script's own result, before the agent adds its notices to it."""

    async def keep(call, result):
        kept.append(result.value)
        return result

    kept, hooks = [], agent.tools.dispatcher.result_hooks
    hooks.insert(0, keep)
    await agent.tools.dispatcher.call("codemode", {"code": code})
    hooks.remove(keep)
    return kept[-1]


async def value_of(agent, code):
    result = await result_of(agent, code)
    assert result.ok, result.error
    return result.value


async def error_of(agent, code):
    result = await result_of(agent, code)
    assert not result.ok, result.value
    return result.error.message


async def data_of(agent, tool, **arguments):
    code = f"return (await tools[{json.dumps(tool)}]({json.dumps(arguments)})).structuredContent"
    return await value_of(agent, code)


def said(agent):
    return "\n".join(notice.message for notice in agent.notices)


def states(agent):
    return {server.name: server.state for server in agent.tools.mcp}

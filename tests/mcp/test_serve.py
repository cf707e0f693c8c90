"""`pinfold mcp serve`, with the SDK's client and with Pi."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from PIL import Image

from pinfold.testing import call
from tests.mcp.support import ROOT, node_program, reference, toy
from tests.support.agents import COMMAND, is_running, wait_until
from tests.support.backends import options_for

GATE = ROOT / "examples/extensions/permission_gate.py"
JOIN = """
const [prices, orders] = await Promise.all([
  tools.mcp__files__read_text_file({path: PRICES}),
  tools.read({path: "orders.json"}),
]);
const price = JSON.parse(prices.structuredContent.content);
const [a, b] = JSON.parse(orders).map((order) => order.count * price[order.item]);
const sum = await tools.mcp__everything__get_sum({a, b});
const stopped = await tools.bash({command: "rm -r keep"}).catch((error) => error.message);
return [sum.content[0].text, stopped].join("\\n");
"""
JOINED = "The sum of 6 and 35 is 41.\nBlocked: The user has not allowed this command."


@pytest.fixture
def served(workspace):
    @asynccontextmanager
    async def connect(*flags, mode="legacy"):
        arguments = ["mcp", "serve", *map(str, flags)]
        start = StdioServerParameters(
            command=COMMAND[0], args=arguments, cwd=workspace, env=dict(os.environ)
        )
        async with Client(start, mode=mode) as client:
            yield client

    return connect


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


@pytest.fixture
def join(servers, workspace, tmp_path):
    """A script that needs two real servers and the workspace, and then tries to delete a folder."""
    options_for("bwrap")
    (tmp_path / "data").mkdir()
    (prices := tmp_path.resolve() / "data/prices.json").write_text('{"tea": 3, "cake": 7}')
    orders = [{"item": "tea", "count": 2}, {"item": "cake", "count": 5}]
    (workspace / "orders.json").write_text(json.dumps(orders))
    (workspace / "keep").mkdir()
    servers(files=reference("filesystem", prices.parent), everything=reference("everything"))
    return JOIN.replace("PRICES", json.dumps(str(prices)))


def test_run_joins_two_servers_and_the_workspace_behind_the_gate(join, pinfold, workspace):
    assert pinfold("run", "-e", GATE, "-", input=join).stdout == f"{JOINED}\n"
    assert (workspace / "keep").exists()
    pinfold("run", "-", input=join)
    assert not (workspace / "keep").exists()


async def test_serve_joins_two_servers_and_the_workspace_behind_the_gate(
    join, served, workspace, tmp_path
):
    async with served("-e", GATE, mode="auto") as client:
        (tool,) = (await client.list_tools()).tools
        assert tool.name == "codemode" and "Servers: files, everything" in tool.description
        assert text_of(await client.call_tool("codemode", {"code": join})).endswith(JOINED)
        Image.new("RGB", (4, 4)).save(picture := tmp_path / "data/dot.png")
        code = f"image((await tools.mcp__files__read_media_file({{path: '{picture}'}})).content[0])"
        shown = await client.call_tool("codemode", {"code": code})
        assert [block.mime_type for block in shown.content if block.type == "image"] == [
            "image/png"
        ]
    assert (workspace / "keep").exists()


async def test_progress_cancellation_errors_and_undo(served, pinfold, workspace, tmp_path):
    options_for("bwrap")
    (tmp_path / "secret").write_text("canary")
    marker, heard = f"100.{os.getpid()}7", asyncio.Queue()

    async def progressed(progress, total, message):
        heard.put_nowait(message)

    async with served("-xt", "edit") as client:

        def run(code, **options):
            return client.call_tool("codemode", {"code": code}, **options)

        code = f"await tools.ls(); await tools.bash({{command: 'sleep {marker}'}})"
        slow = asyncio.create_task(run(code, progress_callback=progressed))
        while await heard.get() != "Calls done: 1; running: bash":
            pass
        await asyncio.to_thread(wait_until, lambda: is_running(f"sleep {marker}"))
        assert not (await run("store('n', 7)")).is_error
        slow.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_running(f"sleep {marker}"))

        assert text_of(await run("return load('n')")).endswith("7")
        denied = await run(f"return tools.read({{path: '{tmp_path}/secret'}})")
        assert denied.is_error and "canary" not in text_of(denied)
        assert 'no tool named "edit"' in text_of(await run("tools.edit({})"))
        assert (await client.call_tool("codemode", {"script": "1"})).is_error
        with pytest.raises(MCPError, match="only codemode"):
            await client.call_tool("bash", {"command": "true"})
        for name in ("first", "second"):
            await run(f"await tools.write({{path: '{name}', content: 'x'}})")
    pinfold("undo")
    assert os.listdir(workspace) == ["first"]


def test_stdout_has_only_the_protocol(pinfold, tmp_path):
    noisy = tmp_path / "noisy.py"
    noisy.write_text("import os\nprint('loading')\ndef setup(pinfold):\n    os.system('echo hi')\n")
    process = pinfold.start("mcp", "serve", "--sandbox", "wasm", "-e", noisy, stdin=subprocess.PIPE)
    client = {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {}}
    hello = {"method": "initialize", "params": {"protocolVersion": "2025-06-18", **client}}
    print(
        "not JSON", json.dumps({"jsonrpc": "2.0", "id": 1, **hello}), sep="\n", file=process.stdin
    )
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "pinfold"
    rest, errors = process.communicate()
    assert (process.returncode, rest) == (0, "")
    assert "loading" in errors and "hi" in errors and "Traceback" not in errors


async def test_it_does_not_serve_itself_without_end_even_through_a_wrapper(
    servers, served, agent_dir, tmp_path
):
    flags = f"mcp serve --sandbox wasm --agent-dir {agent_dir}"
    (wrapper := tmp_path / "wrapper").write_text(f"#!/bin/sh\nexec {COMMAND[0]} {flags}\n")
    wrapper.chmod(0o755)
    servers(plain={"command": COMMAND[0], "args": flags.split()}, wrapped={"command": str(wrapper)})
    async with served("--sandbox", "wasm") as client:
        code = "return tools.mcp__wrapped__codemode({code: 'return api()'})"
        inner = text_of(await client.call_tool("codemode", {"code": code}))
        outer = text_of(await client.call_tool("codemode", {"code": "return api()"}))
    assert "Tools: read" in inner and "mcp__" not in inner
    assert "mcp__wrapped" in outer and "mcp__plain" not in outer


def test_pi_as_the_client_on_one_agent_folder(servers, model, agent_dir, workspace):
    pi = node_program("@earendil-works/pi-coding-agent/dist/bundle/cli.js")
    (workspace / "note.txt").write_text("from the workspace")
    arguments = ["mcp", "serve", "--sandbox", "wasm", "--agent-dir", str(agent_dir)]
    servers(pinfold={"command": COMMAND[0], "args": arguments, "exposure": "direct"}, toy=toy())
    code = "return tools.mcp__toy__echo({note: await tools.read({path: 'note.txt'})})"
    # Through Pi's own codemode, which unlike its first request waits for a slow server.
    outer = f"return await tools.mcp__pinfold__codemode({json.dumps({'code': code})})"
    model.play([call("codemode", code=outer), call("mcp__pinfold__codemode", code=code), "Done."])
    env = {key: os.environ[key] for key in ("PATH", "XDG_CACHE_HOME")}
    env |= {"HOME": str(workspace.parent), "PI_CODING_AGENT_DIR": str(agent_dir), "PI_OFFLINE": "1"}
    command = [*pi, "-p", "--no-session", "--tools", "+codemode", "Go."]
    done = subprocess.run(command, cwd=workspace, env=env, input="", capture_output=True, text=True)
    assert done.stdout.strip() == "Done.", done.stderr
    scripted, direct = model.requests[-1].tool_results
    assert "from the workspace" in scripted
    assert '"structuredContent":{"tool":"echo","note":"from the workspace"}' in direct

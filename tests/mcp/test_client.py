"""Calling servers' tools from scripts, whatever the servers do."""

import asyncio
import json
import os
import re
import sys
from dataclasses import replace

import pytest

from pinfold.core.messages import Text
from pinfold.harness.mcp import server as server_module
from pinfold.testing import call
from pinfold.tools.mcp import tool_names
from tests.mcp.support import data_of, error_of, reference, said, states, toy, value_of
from tests.support.agents import is_running, wait_until


async def test_a_script_waits_for_a_server_and_gets_its_whole_result(servers, agent_with):
    servers(**{"my-toy": toy()})
    async with agent_with() as agent:
        assert states(agent) == {"my-toy": "connecting"}
        assert await value_of(agent, "return await tools.mcp__my_toy__fail({n: 1})") == {
            "content": [{"type": "text", "text": '{"tool": "fail", "n": 1}'}],
            "structuredContent": {"tool": "fail", "n": 1},
            "isError": True,
        }
        text = "é😀\n" * 300_000
        assert (await data_of(agent, "MCP_MyToy_Echo", text=text))["text"] == text
        assert "Outside the sandbox: MCP servers my-toy." in said(agent)
        assert "mcp__my_toy__echo?" in await error_of(agent, "await tools.mcp__my_toy__ecko()")
        assert "not valid MCP" in await error_of(agent, "await tools.mcp__my_toy__garble()")
        assert "servers: my-toy" in await error_of(agent, "await tools.mcp__other__echo()")


async def test_names_that_collide_or_are_long_stay_apart(servers, agent_with):
    servers(toy=toy())
    async with agent_with() as agent:
        names = await value_of(agent, "return ALL_TOOLS.map(tool => tool.name)")
        odd = [name for name in names if re.search(r"_[0-9a-f]{8}$", name)]
        assert [(await data_of(agent, name))["tool"] for name in odd] == ["a-b", "a.b", "long" * 20]
        assert max(map(len, odd)) == 64
        assert (await data_of(agent, "mcp__toy__a.b"))["tool"] == "a.b"
        assert "There is no tool" in await error_of(agent, "await tools.mcp__toy__a_b()")
    assert tool_names("a-b", ["c.d"]) == ["mcp__a_b__c_d"]


async def test_a_thousand_tools_cost_the_prompt_little_and_never_change_it(
    servers, agent_with, model
):
    def prompt(request):
        return request.system + json.dumps(request.json["tools"])

    async with agent_with(["Hello."]) as agent:
        await agent.prompt("Hi.")
    without = prompt(model.requests[-1])
    servers(toy=toy("many", description="word " * 200), mute=toy("mute"))
    script = "return (await tools.mcp__toy__filler_999({})).structuredContent"
    async with agent_with([call("codemode", code=script), "Done."]) as agent:
        await agent.prompt("Hi.")
        assert states(agent) == {"toy": "connected", "mute": "connecting"}
        assert len(agent.tools.supplied) > 1000
    before, after = model.requests[-2:]
    assert "filler_999" in after.tool_results[0]
    assert prompt(before) == prompt(after)
    assert "Servers: toy, mute" in prompt(after)
    assert len(prompt(after)) - len(without) <= 500


async def test_a_server_that_cannot_start_is_named_with_its_reason(
    servers, agent_with, monkeypatch
):
    monkeypatch.setattr(server_module, "MIN_CONNECT_SECONDS", 0)
    servers(bad=toy("broken"), gone={"command": "no such"}, mute=toy("mute", timeout=0.5), ok=toy())
    async with agent_with() as agent:
        await data_of(agent, "mcp__ok__echo")
        assert "no such database" in await error_of(agent, "await tools.mcp__bad__echo()")
        assert "no program 'no such'" in await error_of(agent, "await tools.mcp__gone__echo()")
        assert "0.5 s" in await error_of(agent, "await tools.mcp__mute__echo()")
        assert said(agent).count("is not available") == 3
        assert "server bad is not available" in await value_of(agent, "return api({query: 'echo'})")


async def test_a_server_that_dies_in_a_call_is_started_again_by_the_next(servers, agent_with):
    servers(toy=toy())
    async with agent_with() as agent:
        first = await data_of(agent, "mcp__toy__about")
        both = "[tools.mcp__toy__hang(), tools.mcp__toy__die()]"
        code = f"return (await Promise.allSettled({both})).map(each => each.reason.message)"
        for message in await value_of(agent, code):
            assert "toy was lost during the call" in message
            assert "out of cheese" in message
        assert states(agent) == {"toy": "disconnected"}
        assert (await data_of(agent, "mcp__toy__about"))["pid"] != first["pid"]


async def test_a_silent_call_times_out_and_is_cancelled_but_progress_buys_time(servers, agent_with):
    servers(toy=toy(timeout=1.2))
    async with agent_with() as agent:
        assert "no answer in 1.2 s" in await error_of(agent, "await tools.mcp__toy__hang()")
        assert await data_of(agent, "mcp__toy__crawl") == {"tool": "crawl"}
        await error_of(agent, '// @options: {"timeout_ms": 100}\nawait tools.mcp__toy__hang()')
        assert len((await data_of(agent, "mcp__toy__cancelled"))["ids"]) == 2


async def test_tools_come_and_go(servers, agent_with):
    servers(toy=toy())
    async with agent_with() as agent:
        code = "await tools.mcp__toy__grow(); return (await tools.mcp__toy__sprout()).isError"
        assert await value_of(agent, code) is False
        await data_of(agent, "mcp__toy__shrink")
        while "mcp__toy__echo" in agent.tools.dispatcher.tools:
            await asyncio.sleep(0.01)
        assert "There is no tool" in await error_of(agent, "await tools.mcp__toy__echo()")


async def test_hooks_see_block_and_redact(servers, agent_with, tmp_path):
    async def guard(invocation):
        return "not that" if invocation.name == "mcp__toy__touch" else None

    async def redact(invocation, result):
        is_secret = invocation.name == "mcp__toy__about"
        return replace(result, content=[Text(text="redacted")]) if is_secret else result

    servers(toy=toy())
    async with agent_with() as agent:
        agent.tools.dispatcher.call_hooks.append(guard)
        agent.tools.dispatcher.result_hooks.append(redact)
        code = f"await tools.McpToyTouch({{path: '{tmp_path}/made'}})"
        assert "Blocked: not that" in await error_of(agent, code)
        assert await value_of(agent, "return tools.mcp__toy__about()") == "redacted"
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"exclude_tools": ["mcp__a_1__die", "mcp__b__*"]}, {"a_1__echo"}),
        ({"only_tools": ["codemode", "mcp__a-1__*"]}, {"a_1__echo", "a_1__die"}),
        ({"only_tools": ["-mcp__*", "+mcp__b__echo"]}, {"b__echo"}),
        ({"only_tools": ["codemode", "read"]}, set()),
        ({"exclude_tools": ["mcp__*"]}, set()),
    ],
)
async def test_the_choice_of_tools_binds_them(servers, agent_with, options, left):
    servers(**{"a-1": toy(), "b": toy()})
    async with agent_with(**options) as agent:
        for name in ("a_1__echo", "b__echo"):
            code = f"try {{ return !!await tools.mcp__{name}() }} catch {{ return false }}"
            assert await value_of(agent, code) == (name in left)
        assert ("mcp__a_1__die" in agent.tools.dispatcher.tools) == ("a_1__die" in left)
        started = {
            name.replace("-", "_") for name, state in states(agent).items() if state != "off"
        }
        assert started == {name.partition("__")[0] for name in left}


async def test_a_misspelt_exclusion_is_pointed_out(servers, agent_with):
    servers(toy=toy())
    async with agent_with(exclude_tools=["mcp__toy__tuch", "mcp__tyo__*"]) as agent:
        await agent.tools.mcp.settle()
        assert "mcp__toy__touch?" in said(agent)
        assert "like mcp__tyo__*" in said(agent)


async def test_exposure(servers, agent_with, model):
    servers(toy=toy(exposure="hidden", toolExposure={"ab*": "codemode", "echo": "direct"}))
    async with agent_with([call("mcp__toy__echo", text="x" * 30_000), "Done."]) as agent:
        await agent.tools.mcp.settle()
        await agent.prompt("Go.")
        tools = await value_of(agent, "return (await describeNamespace('toy')).tools")
    assert tools == ["mcp__toy__echo", "mcp__toy__about"]
    request = model.requests[-1]
    assert [name for name in request.tool_names if "mcp" in name] == ["mcp__toy__echo"]
    assert 20_000 < len(request.tool_results[0]) < 21_000


async def test_discovery_and_resources_of_the_reference_servers(servers, agent_with, tmp_path):
    servers(everything=reference("everything"), files=reference("filesystem", tmp_path))
    async with agent_with() as agent:
        hits = await value_of(agent, "return searchTools('sum of two numbers', {limit: 2})")
        assert (len(hits), hits[0]["name"]) == (2, "mcp__everything__get_sum")
        hits = await value_of(agent, "return searchTools('renaming, moves', {namespace: 'Files'})")
        assert hits[0]["name"] == "mcp__files__move_file"
        for name in ("mcp__everything__get_sum", "everything.get-sum", "get_sum"):
            declared = await value_of(agent, f"return describeTool('{name}')")
            assert re.search(r"get_sum\(args: \{.* a: number;.* b: number \}\)", declared)
        assert await value_of(agent, "return typeof await describeTool('nil')") == "undefined"
        assert await value_of(agent, "return typeof await describeNamespace('x')") == "undefined"
        about = await value_of(agent, "return describeNamespace('mcp__everything')")
        assert about["instructions"] and "mcp__everything__echo" in about["tools"]
        text = await value_of(agent, "return api('files', 'tiny image')")
        assert "mcp__files__read_text_file(args" in text and "get_tiny_image(args" in text
        assert "mcp__files: " in await value_of(agent, "return api()")
        assert "Call it as" in await error_of(agent, "await searchTools('x', {limit: -1})")

        listed = await value_of(agent, "return (await tools.list_mcp_resources()).resources")
        wanted = json.dumps({"server": listed[0]["server"], "uri": listed[0]["uri"]})
        read = await value_of(agent, f"return tools.read_mcp_resource({wanted})")
        assert read["contents"][0]["text"]
        templates = "return tools.list_mcp_resource_templates({server: 'everything'})"
        assert (await value_of(agent, templates))["resourceTemplates"]


async def test_the_newest_revision_of_the_protocol(servers, agent_with):
    source = "from mcp.server.mcpserver import MCPServer as S; s = S('new')\n"
    source += "@s.tool()\ndef double(n: int) -> int: return 2 * n\ns.run()"
    servers(new={"command": sys.executable, "args": ["-c", source], "protocol": "2026-07-28"})
    async with agent_with() as agent:
        assert await data_of(agent, "mcp__new__double", n=4) == {"result": 8}


async def test_the_command_and_a_reload(servers, agent_with):
    async with agent_with() as agent:
        assert agent.commands.match("/mcp") is None
        servers(toy=toy())
        await agent.reload()
        first = await data_of(agent, "mcp__toy__about")
        await agent.submit("/mcp reconnect toy")
        assert "toy (user, host): connected. Tools: 14" in said(agent)
        second = await data_of(agent, "mcp__toy__about")
        servers()
        await agent.reload()
        assert "mcp__toy__about" not in agent.tools.dispatcher.tools
        assert "MCP" not in agent.tools.codemode.description
        for about in (first, second):
            with pytest.raises(ProcessLookupError):
                os.kill(about["pid"], 0)


@pytest.mark.parametrize("end", ["exit", "kill"])
def test_no_server_outlives_pinfold(servers, pinfold, workspace, end):
    marker = f"stubborn-{os.urandom(6).hex()}"
    servers(toy=toy("stubborn", marker))
    last = "hang" if end == "kill" else "echo"
    code = (
        f"await tools.mcp__toy__touch({{path: '{workspace}/up'}}); await tools.mcp__toy__{last}()"
    )
    (workspace / "x.js").write_text(code)
    process = pinfold.start("run", "--sandbox", "wasm", "x.js")
    wait_until((workspace / "up").exists)
    assert is_running(marker)
    if end == "kill":
        process.kill()
    process.wait()
    wait_until(lambda: not is_running(marker), 20)


def test_a_run_without_servers_imports_none_of_this(pinfold):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = pinfold("run", "--sandbox", "wasm", "-", input="return 1", env=env).stderr
    assert "pinfold.harness.toolbox" in imports
    assert not re.search(r" mcp\b|mcp\.\w|tools\.mcp|discovery|scripting", imports)

"""Which tools the model and its scripts get, custom tools, and the sandbox's notices."""

import asyncio

import pytest
from pydantic import BaseModel

from pinfold import FunctionTool, Image, SetupError, ToolContext, ToolError
from pinfold.isolation import Backend, SandboxUnavailable
from pinfold.testing import call
from tests.agent.helpers import Gate, of_type, roles, until

LIST_TOOLS = call(
    "codemode", code="return 'has:' + ALL_TOOLS.map(t => t.name).sort().join(' ') + '.'"
)


@pytest.mark.parametrize(
    ("options", "setting", "offered", "in_scripts"),
    [
        ({}, None, "read bash edit write codemode", "bash edit find grep ls read write"),
        (
            {"sandbox": "wasm"},
            None,
            "read edit write codemode grep find ls",
            "edit find grep ls read write",
        ),
        ({"only_tools": ["codemode", "read"]}, None, "read codemode", "read"),
        (
            {"only_tools": ["-bash", "+ls", "-grep"]},
            None,
            "read edit write codemode ls",
            "edit find ls read write",
        ),
        ({"exclude_tools": ["bash", "*i*"]}, None, "read codemode", "grep ls read"),
        ({}, ["read", "codemode", "+ls"], "read codemode ls", "find grep ls read"),
        (
            {"only_tools": ["+edit"]},
            ["-edit", "-write", "-bash"],
            "read edit codemode",
            "edit find grep ls read",
        ),
    ],
)
async def test_the_selection(agent_with, model, configure, options, setting, offered, in_scripts):
    configure(defaultTools=setting)
    async with agent_with([LIST_TOOLS, "ok"], **{"sandbox": "host"} | options) as agent:
        await agent.prompt("Go")
    assert model.requests[0].tool_names == offered.split()
    assert f"has:{in_scripts}." in model.requests[1].tool_results[0]


async def test_a_tool_that_was_not_given_cannot_be_called(agent_with, model, workspace):
    (workspace / "there").touch()
    calls = call("write", path="a", content="") + call("ls")
    calls += call("codemode", code="await tools.write({path: 'a', content: ''})")
    calls += call("codemode", code="return tools.ls({})")
    async with agent_with([calls, "ok"], sandbox="host", exclude_tools=["write"]) as agent:
        await agent.prompt("Go")
    direct_write, direct_ls, script_write, script_ls = model.requests[1].tool_results
    assert "no tool 'write'" in direct_write and "no tool 'ls'" in direct_ls
    assert "failed" in script_write and "there" in script_ls
    assert not (workspace / "a").exists()


async def test_codemode_alone(agent_with, model, configure):
    configure(codemode={"mode": "only"})
    async with agent_with([LIST_TOOLS, "ok"]) as agent:
        await agent.prompt("Go")
    assert model.requests[0].tool_names == ["codemode"]
    assert b"oldText" in model.requests[0].body
    assert "has:edit find grep ls read write." in model.requests[1].tool_results[0]


async def test_bad_names(agent_with, configure):
    for options, says in [
        ({"only_tools": ["+raed"]}, "Did you mean read"),
        ({"exclude_tools": ["Bash"]}, "Did you mean bash"),
        ({"only_tools": ["bash"]}, "has no bash"),
    ]:
        with pytest.raises(SetupError, match=says):
            async with agent_with(**options):
                pass
    configure(defaultTools=["+tool_search"])
    async with agent_with() as agent:
        assert "tool_search" in agent.notices[0].message


class Order(BaseModel):
    id: int
    items: list[str]


async def find_order(id: int, context: ToolContext, json: bool = False) -> Order:
    """Look an order up."""
    if id < 0:
        raise ToolError("No such order.")
    return Order(id=id, items=["script" if context.from_script else "model"])


async def test_a_typed_function_is_a_tool(agent_with, model):
    calls = (
        call("find_order", id="7") + call("find_order", id=-1) + call("find_order", id=1, jsno=1)
    )
    calls += call("codemode", code="return (await tools.find_order({id: 2})).items[0] + '!'")
    async with agent_with([calls, "ok"], tools=[find_order]) as agent:
        await agent.prompt("Go")
    declared = model.requests[0].json["tools"][-1]["function"]
    assert declared["description"] == "Look an order up."
    assert list(declared["parameters"]["properties"]) == ["id", "json"]
    assert declared["parameters"]["required"] == ["id"]
    found, missing, misspelt, scripted = model.requests[1].tool_results
    assert (found, missing) == ('{"id": 7, "items": ["model"]}', "No such order.")
    assert "jsno" in misspelt and "script!" in scripted


def test_a_function_that_cannot_be_a_tool_is_refused():
    async def variadic(*names): ...

    for function in (variadic, len):
        with pytest.raises(TypeError):
            FunctionTool(function)


async def test_tools_can_change_between_runs(agent_with, model):
    async with agent_with(["a", call("find_order", id=1), "b"]) as agent:
        await agent.prompt("Go")
        agent.tools.add(FunctionTool(find_order))
        await agent.prompt("Again")
        change = [message for message in agent.messages if message.role == "system"][-1]
    assert "find_order" in [tool["name"] for tool in change.tools_added]
    assert "model" in model.requests[2].tool_results[0]


async def test_the_store_follows_the_session(agent_with, model):
    load = [call("codemode", code="return `is ${load('k')}.`"), "ok"]
    async with agent_with([call("codemode", code="store('k', 41)"), "ok", *load, *load]) as agent:
        await agent.prompt("Go")
        await agent.clone()
        await agent.prompt("Go")
        await agent.new_session()
        await agent.prompt("Go")
    assert "is 41." in model.requests[3].tool_results[-1]
    assert "is undefined." in model.requests[5].tool_results[-1]
    assert of_type(agent, "entry_appended")[0].entry["customType"] == "codemode-store"


async def test_a_denial_is_told_once_and_kept_out_of_a_scripts_data(agent_with, model, workspace):
    (workspace / "fine").write_text("data")
    code = """await tools.read({path: '../b'}).catch(() => {});
              return (await tools.read({path: 'fine'})).length + ' characters'"""
    calls = call("read", path="../a") + call("read", path="fine") + call("codemode", code=code)
    async with agent_with([calls, "ok"]) as agent:
        await agent.prompt("Go")
        recorded = [data["message"] for data in agent.session.custom_data("pinfold-denial")]
    denied, beside, script = model.requests[1].tool_results
    assert denied.count("--allow-read") == 1 and beside == "data"
    assert "4 characters" in script and script.count("--allow-read") == 1
    assert recorded == [notice.message for notice in agent.notices] and len(recorded) == 2


async def test_many_denials_stay_a_short_result(agent_with, model):
    code = "for (let i = 0; i < 50; i++) await tools.read({path: '../' + i}).catch(() => {})"
    async with agent_with([call("codemode", code=code), "ok"]) as agent:
        await agent.prompt("Go")
    (result,) = model.requests[1].tool_results
    assert result.count("--allow-read") == 10 and "40 more" in result


async def test_the_users_command_streams_and_reaches_the_model(agent_with, model):
    async with agent_with(["ok"], sandbox="host", exclude_tools=["bash"]) as agent:
        done = await agent.bash("seq 5000; exit 3", id="r1")
        await agent.bash("echo private", exclude_from_context=True)
        await agent.prompt("Go")
    assert (done.exit_code, done.truncated, done.cancelled) == (3, True, False)
    assert done.output.rstrip().endswith("4999\n5000") and done.full_output_path
    streamed = "".join(e.delta for e in of_type(agent, "bash_execution_update") if e.id == "r1")
    assert streamed.split() == [str(n) for n in range(1, 5001)]
    assert (
        "seq 5000" in model.requests[0].prompts[0] and b"echo private" not in model.requests[0].body
    )
    assert not of_type(agent, "tool_execution_start")


async def test_the_users_command_meets_hooks_and_can_be_aborted(agent_with):
    async def no_rm(invocation):
        return "no rm" if "rm" in invocation.arguments["command"] else None

    async with agent_with(sandbox="host") as agent:
        agent.tools.dispatcher.call_hooks.append(no_rm)
        with pytest.raises(ToolError, match="no rm"):
            await agent.bash("rm nothing")
        running = asyncio.create_task(agent.bash("echo begun; sleep 600"))
        await until(agent, "bash_execution_update")
        await agent.abort_bash()
        done = await running
    assert (done.cancelled, done.output.strip(), done.exit_code) == (True, "begun", None)


async def test_the_users_command_does_not_part_a_call_from_its_result(agent_with):
    gate = Gate()
    async with agent_with([call("wait"), "ok"], sandbox="host", tools=[gate.wait]) as agent:
        run = agent.start("Go")
        await gate.entered.wait()
        await agent.bash("true")
        gate.opened.set()
        await run
    assert roles(agent) == ["user", "assistant", "toolResult", "bashExecution", "assistant"]


@pytest.mark.parametrize("blocked", [False, True])
async def test_images_can_be_blocked(agent_with, model, configure, blocked):
    configure(images={"blockImages": blocked})
    async with agent_with(["ok"]) as agent:
        await agent.prompt("", [Image(data="Q0FOQVJZ", mime_type="image/png")])
        with pytest.raises(ValueError, match="empty"):
            await agent.prompt(" ")
    assert (b"Q0FOQVJZ" in model.requests[0].body) is not blocked


async def test_a_sandbox_that_never_starts_stops_the_run(agent_with, model):
    class Broken(Backend):
        name, has_shell = "broken", True

        def start(self, plan):
            raise SandboxUnavailable("Out of order.")

    async with agent_with(lambda request: call("bash", command="true"), sandbox=Broken()) as agent:
        outcome = await agent.prompt("Go")
    assert isinstance(outcome.error, SandboxUnavailable) and model.request_count == 1

import asyncio
import json
import re
import subprocess
import sys

from pinfold.codemode import Limits, TextOutput
from pinfold.core.messages import ToolCall, text_of
from pinfold.core.tool import Tool, ToolResult
from pinfold.tools import ToolOptions, run_script
from tests.tools.support import is_running, open_kit, until


class Constant(Tool):
    def __init__(self, name):
        self.name, self.description = name, f"Says {name}."

    async def run(self, arguments, context):
        return ToolResult.of(self.name)


async def output(kit, code):
    return text_of((await kit.call("codemode", code=code)).content[1:])


async def test_the_result_has_a_header_numbered_texts_and_the_console(kit, workspace):
    (workspace / "f").write_text("é")
    code = 'console.log("seen", 1); text("a"); return {f: await tools.read({path: "f"})}'
    result = await kit.call("codemode", code=code)
    header, body = (block.text for block in result.content)
    assert re.fullmatch(r"Script completed\nWall time \d+\.\d seconds\nOutput:\n", header)
    assert body == (
        '==> text 1/2 <==\na\n==> text 2/2 <==\n{"f":"é"}\n'
        "<console_output>\nseen 1\n</console_output>"
    )
    [call] = result.details["calls"]
    assert call.pop("durationMs") >= 0
    assert call == {"id": "call/1", "name": "read", "args": '{"path":"f"}', "status": "ok"}
    assert [await output(kit, f"return {v}") for v in ("'a'", "null", "")] == ["a", "null", ""]
    assert await output(kit, r"return '\x1b[31ma\0\ud83d'") == "a�"


async def test_a_failure_keeps_the_output_and_names_the_line_and_the_calls(kit):
    result = await kit.call(
        "codemode", code='text("so far");\nawait tools.ls(); await tools.ls();\nnull.x'
    )
    header, body = (block.text for block in result.content)
    assert result.is_error and header.startswith("Script failed\n")
    assert body.startswith("so far\nScript error:\nTypeError") and "codemode.js:3" in body
    assert body.endswith("whose effects remain: 2 x ls (ok)")


async def test_long_output_loses_its_middle_to_a_file(kit):
    result = await kit.call("codemode", code='return "a".repeat(30000) + "b".repeat(30000)')
    path = result.details["fullOutputPath"]
    notice = f"[20,000 characters are left out here. Full output: {path}]"
    assert result.content[1].text == f"{'a' * 20_000}\n{notice}\n{'b' * 20_000}"
    assert await kit.in_script("read", path=path) == "a" * 30_000 + "b" * 30_000
    body = await output(
        kit, '// @options: {"max_output_tokens": 0}\ntext("xyz"); throw Error("why")'
    )
    assert "xyz" not in body and "Error: why" in body
    assert len(await output(kit, 'throw Error("x".repeat(1e5))')) < 9000


async def test_the_store_takes_only_what_a_successful_script_wrote(kit):
    await kit.script('store("a", [1]); store("b", 2)')
    await kit.error("codemode", code='store("a", 0); throw 1')
    assert await kit.script('store("b", undefined); return load("a")') == [1]
    assert kit.store.load() == {"a": [1]}


async def test_scripts_do_not_nest(kit):
    assert "codemode" not in await kit.script("return ALL_TOOLS.map((tool) => tool.name)")
    await kit.error("codemode", code='await tools.codemode({code: "return 1"})')


async def test_a_blocked_call_rejects_and_is_recorded(kit, workspace):
    async def no_writes(call):
        return "no writes" if call.name == "write" else None

    kit.dispatcher.call_hooks.append(no_writes)
    code = 'await tools.write({path: "f", content: "x".repeat(1e5)}).catch((e) => text(e.message))'
    messages = []
    call = ToolCall(id="c", name="codemode", arguments={"code": code})
    await kit.dispatcher.answer([call], messages.append)
    [message] = messages
    assert message.content[1].text == "Blocked: no writes" and not (workspace / "f").exists()
    for [record] in (message.details["calls"], message.nested_calls["calls"]):
        assert (record["id"], record["status"]) == ("c/1", "error")
        assert record["error"] == "Blocked: no writes"
    assert len(json.dumps(message.to_json())) < 3000


async def test_what_a_hook_takes_out_reaches_no_script(kit):
    async def redact(call, result):
        result.content = ToolResult.of(text_of(result.content).replace("secret", "***")).content
        return result

    kit.dispatcher.result_hooks.append(redact)
    assert (await kit.in_script("bash", command="echo plain"))["output"] == "plain\n"
    length = await kit.script('return (await tools.bash({command: "echo secret"})).length')
    assert length == len("***\n")
    result = await run_script(kit.dispatcher, 'return "secret"')
    assert result.ok and "***" in result.output[0].text and "secret" not in repr(result)


async def test_calls_in_flight_are_gone_before_the_result(kit, workspace):
    start = """
        tools.bash({command: "echo $$ >pid; exec sleep 60"});
        await tools.bash({command: "until [ -s pid ]; do sleep 0.01; done"});
    """
    result = await kit.call("codemode", code=start)
    assert not await is_running(kit, (workspace / "pid").read_text())
    assert [call["status"] for call in result.details["calls"]] == ["cancelled", "ok"]
    assert "without awaiting" in text_of(result.content)

    timed = '// @options: {"timeout_ms": 200}\nawait tools.bash({command: "sleep 60"})'
    result = await kit.call("codemode", code=timed)
    assert "timed out" in text_of(result.content) and "bash (cancelled)" in text_of(result.content)
    ends = [event.tool_name for event in kit.events if event.type == "tool_execution_end"]
    assert ends[-2:] == ["bash", "codemode"]


async def test_an_aborted_script_keeps_its_output(kit):
    abort = asyncio.Event()
    code = 'store("a", 1); text("so far"); await tools.bash({command: "sleep 60"})'
    run = asyncio.create_task(run_script(kit.dispatcher, code, abort))
    await until(lambda: kit.updates("codemode"))
    assert kit.updates("codemode")[0].details["calls"][0]["status"] == "running"
    abort.set()
    result = await run
    assert (result.error.kind, result.output) == ("aborted", [TextOutput("so far")])
    assert [call.status for call in result.calls] == ["cancelled"] and not kit.store.load()
    assert "so far" in text_of(kit.events[-1].result.content)
    assert (await run_script(kit.dispatcher, "return 1", abort)).error.kind == "aborted"


async def test_many_calls_leave_a_bounded_record(kit):
    kit.dispatcher.tools["one"] = Constant("one")
    result = await kit.call("codemode", code="for (let n = 0; n < 1200; n++) await tools.one()")
    assert len(result.details["calls"]) == 1000 and result.details["unlistedCalls"] == 200


async def test_names_that_are_no_identifiers_are_not_confused(kit):
    names = ["a-b", "a_b", "a.b", "2x", "__proto__", "my tool", "é"]
    kit.dispatcher.tools |= {name: Constant(name) for name in names}
    assert (
        await kit.script(f"return Promise.all({json.dumps(names)}.map((n) => tools[n]()))") == names
    )


async def test_limits_come_from_the_options(workspace):
    options = ToolOptions(script_limits=Limits(compute_seconds=0.05))
    async with open_kit(workspace, options=options) as kit:
        assert "limit of 0.05 s" in await kit.error("codemode", code="for (;;);")


async def test_the_description_follows_the_tools(kit):
    tools = kit.dispatcher.tools
    codemode = tools["codemode"]
    for name in ("read", "edit", "write", "grep", "find", "ls", "bash"):
        [line] = [
            line for line in codemode.description.split("\n") if line.startswith(f"- {name}(")
        ]
        assert all(parameter in line for parameter in tools[name].parameters["properties"])
    assert "exit_code" in codemode.spec.description
    codemode.describe([tools["read"], Constant("seen"), Constant("grep"), codemode], ["seen"])
    text = codemode.spec.description
    assert "bash" not in text and "glob" not in text and "their text: seen." in text
    assert "/** Says grep. */\n  grep(args?: {}): Promise<string>;" in text
    codemode.describe([Constant(f"tool{n}") for n in range(500)])
    assert len(codemode.description) < 1000


async def test_the_default_tools_cost_few_tokens(kit):
    specs = [kit.dispatcher.tools[n].spec for n in ("read", "bash", "edit", "write", "codemode")]
    assert len(json.dumps([spec.to_json() for spec in specs], separators=(",", ":"))) < 3400


def test_importing_the_tools_loads_nothing_heavy():
    check = "import sys, pinfold.tools; print({'wasmtime', 'PIL', 'docker'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"

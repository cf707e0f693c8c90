"""Each of examples/extensions, as it stands."""

import json

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from pinfold.extensions import Block
from pinfold.testing import call, say
from tests.extensions.conftest import EXAMPLES, Person
from tests.mcp.support import configure_servers, error_of, toy, value_of


def example(name):
    return [EXAMPLES / f"{name}.py"]


async def test_permission_gate_asks(agent_with, workspace, shell):
    for name in ("kept", "gone"):
        (workspace / name).mkdir()
    commands = ("rm -rf kept", "ls", "rm -f -R gone")
    script = [call("bash", command=command) for command in commands] + ["done"]
    person = Person(False, True)
    options = {"extensions": example("permission_gate"), "ui": person, "sandbox": shell}
    async with agent_with(script, **options) as agent:
        await agent.prompt("go")
    assert [path.name for path in workspace.iterdir()] == ["kept"] and len(person.asked) == 2


def test_permission_gate_stops_a_scripts_call_with_nobody_there(pinfold, workspace, shell):
    (workspace / "data").mkdir()
    run = ("run", "--json", "--sandbox", shell, "-")
    script = "await tools.bash({command: 'rm -rf data'})"
    done = pinfold(*run, "-e", *example("permission_gate"), input=script, code=1)
    assert "has not allowed" in json.loads(done.stdout)["error"]["message"]
    assert (workspace / "data").exists()
    pinfold(*run, input=script)
    assert not (workspace / "data").exists()


async def test_protected_paths_however_they_are_spelt(agent_with, workspace):
    (workspace / ".env").write_text("kept")
    (workspace / "alias").symlink_to(".env")
    spellings = (".env", "@.env", "a/../.env", "alias", f"file://{workspace}/%2Eenv", "free")
    async with agent_with(extensions=example("protected_paths")) as agent:
        write = agent.tools.dispatcher.call
        results = [await write("write", {"path": path, "content": "x"}) for path in spellings]
    assert ["protected" in result.content[0].text for result in results] == [True] * 5 + [False]
    assert (workspace / ".env").read_text() == "kept" and (workspace / "free").exists()


async def test_plan_mode(agent_with, workspace, model):
    code = "text(await tools.ls({})); await tools.write({path: 'a', content: ''})"
    (workspace / "seen").touch()
    options = {"extensions": example("plan_mode"), "extension_flags": {"plan": True}}
    async with agent_with([call("codemode", code=code), "ok"] * 2, ui=Person(), **options) as agent:
        await agent.prompt("plan")
        assert agent.extensions.ui.shown == {"plan": "plan mode"}
        assert "seen" in model.requests[1].tool_results[0] and not (workspace / "a").exists()
        await agent.submit("/plan")
        await agent.prompt("do it")
        assert (workspace / "a").exists()
        await agent.extensions.registry.shortcuts["ctrl+alt+p"].run()
        assert agent.extensions.ui.shown == {"plan": "plan mode"}
    assert ["plan mode" in each.system for each in model.requests] == [True, True, False, False]


async def test_plan_mode_meets_mcp_tools(agent_with, agent_dir):
    configure_servers(agent_dir, toy=toy())
    code = "return (await tools.mcp__toy__echo()).structuredContent.tool"
    async with agent_with(extensions=example("plan_mode")) as agent:
        assert await value_of(agent, code) == "echo"
        await agent.submit("/plan")
        assert "Blocked: Plan mode is on" in await error_of(agent, code)


async def test_todo_follows_branches_and_resumes(agent_with):
    script = [
        call("todo", action="add", text="a"),
        "ok",
        call("todo", action="done", text="a"),
        "ok",
    ]
    options = {"extensions": example("todo"), "ui": (person := Person())}
    async with agent_with(script, **options) as agent:
        await agent.prompt("plan")
        before = agent.session.leaf_id
        await agent.prompt("work")
        assert person.shown["todo"] == ["[x] a"]
        await agent.navigate(before)
        await agent.submit("/todos")
        assert person.shown["todo"] == person.told == ["[ ] a"]
        path = agent.session.path
        await agent.new_session()
        await agent.idle()
        assert person.shown["todo"] is None
    async with agent_with(session=path, **options) as agent:
        await agent.idle()
        assert person.shown["todo"] == ["[x] a"]


async def test_subagents_have_their_own_sandbox_and_the_parents_guards(
    agent_with, workspace, model, shell
):
    def answer(request):
        if request.tool_results:
            return "\n".join(request.tool_results)
        if request.prompts == ["go"]:
            look = call("subagent", task="cat shared /tmp/parents; touch new")
            return look + call("subagent", task="echo barred")
        return call("bash", command=request.prompts[0])

    def guard(pinfold):
        @pinfold.on("tool_call")
        def bar(event):
            return Block("guarded") if "barred" in event.input.get("command", "") else None

    (workspace / "shared").write_text("in the workspace")
    async with agent_with(
        answer, extensions=[*example("subagents"), guard], sandbox=shell
    ) as agent:
        await agent.sandbox.write_file("/tmp/parents", b"private")
        report = (await agent.prompt("go")).text
    assert "in the workspace" in report and "/tmp/parents: No such file" in report
    assert "Read-only" in report and "Blocked: guarded" in report


async def test_no_subagent_reports_on_other_files_than_the_parents(agent_with, model, shell):
    script = [call("subagent", task="look"), "ok"]
    options = {"extensions": example("subagents"), "sandbox": shell, "copy": True}
    async with agent_with(script, **options) as agent:
        await agent.prompt("go")
    assert "would not see this private copy" in model.requests[1].tool_results[0]


async def test_custom_compaction(agent_with, configure, model):
    configure(compaction={"keepRecentTokens": 1})
    script = ["one", "two", say("the note").using(input=77)]
    async with agent_with(script, extensions=example("custom_compaction")) as agent:
        await agent.prompt("first")
        await agent.prompt("second")
        result = await agent.compact("Mind the tests.")
        [entry] = agent.session.entries_of_type("compaction")
    assert (result.summary, result.usage.input, entry["fromHook"]) == ("the note", 77, True)
    asked = model.requests[-1]
    assert asked.system.endswith("Mind the tests.") and "[user] first" in asked.prompts[0]


def test_custom_provider(pinfold, workspace):
    (workspace / "notes").write_text("one\ntwo")
    given = ("-e", *example("custom_provider"))
    done = pinfold(*given, "--sandbox", "wasm", "--model", "echo/echo", "-p", "read notes")
    assert done.stdout == "one\ntwo\n"
    assert "32K" in pinfold(*given, "--list-models", "echo").stdout


async def test_telemetry(agent_with, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    script = [call("codemode", code="await tools.read({path: 'x'})"), say("ok").using(input=9)]
    async with agent_with(script, extensions=example("telemetry")) as agent:
        await agent.prompt("go")
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert [(s.name, s.parent and names[s.parent.span_id], s.status.is_ok) for s in spans] == [
        ("chat scripted", "invoke_agent pinfold", True),
        ("execute_tool read", "execute_tool codemode", False),
        ("execute_tool codemode", "invoke_agent pinfold", False),
        ("chat scripted", "invoke_agent pinfold", True),
        ("invoke_agent pinfold", None, True),
    ]
    assert spans[3].attributes["gen_ai.usage.input_tokens"] == 9

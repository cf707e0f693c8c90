"""Handlers: their order, what they can change, and what happens when they fail."""

import asyncio

import pytest

from pinfold import SetupError
from pinfold import extensions as on
from pinfold.core.compaction import CompactionError
from pinfold.harness.commands import Command
from pinfold.harness.extensions.api import EVENT_NAMES
from pinfold.harness.hooks import Cancelled
from pinfold.testing import call, say
from tests.extensions.conftest import Person, said


def handling(event, *handlers):
    """An extension with these handlers."""
    return lambda pinfold: [pinfold.on(event)(handler) for handler in handlers]


def recording(seen, *names):
    async def record(event):
        await asyncio.sleep(0)
        seen.append(event)

    return lambda pinfold: [pinfold.on(name)(record) for name in names]


def broken(event):
    raise KeyError("oops")


def of_type(agent, kind):
    return [event for event in agent.events if event.type == kind]


async def test_a_runs_events_come_in_order(agent_with):
    seen = []
    names = EVENT_NAMES - {
        "message_start",
        "message_end",
        "message_update",
        "provider_stream_event",
    }
    async with agent_with([call("ls"), "done"], extensions=[recording(seen, *names)]) as agent:
        await (await agent.submit("go")).run
    request = "context before_provider_headers before_provider_request after_provider_response"
    expected = f"""resources_discover session_start input before_agent_start agent_start
        turn_start {request} tool_execution_start tool_call tool_result tool_execution_end turn_end
        turn_start {request} turn_end
        agent_end agent_before_settle agent_settled session_shutdown"""
    assert [event.type for event in seen] == expected.split()


async def test_rewrites_chain_and_are_checked_again(agent_with, workspace, model):
    def rename(event):
        event.input["path"] += ".1"

    async def replace_all(event):
        event.input = {"path": event.input["path"] + ".2", "content": event.input["content"] or 5}

    script = [call("write", path="a", content="x") + call("write", path="b", content=""), "done"]
    chain = [handling("tool_call", rename), handling(on.ToolCallEvent, replace_all)]
    async with agent_with(script, extensions=chain) as agent:
        await agent.prompt("go")
        assert agent.messages[2].tool_calls[0].arguments["path"] == "a"
    assert [path.name for path in workspace.iterdir()] == ["a.1.2"]
    assert "Invalid arguments" in model.requests[1].tool_results[1]


@pytest.mark.parametrize(
    ("guard", "reason"),
    [
        (lambda event: on.Block("no"), "Blocked: no"),
        (broken, r"test_events.py:"),
        (lambda event: {"block": True}, "Return Block or None"),
        (lambda event: exit(0), "SystemExit"),
        (lambda event: None, None),
    ],
)
async def test_a_guard_blocks_by_its_word_or_its_failure(
    agent_with, workspace, model, guard, reason
):
    script = [call("write", path="a", content="x"), "done"]
    async with agent_with(script, extensions=[handling("tool_call", guard)]) as agent:
        assert (await agent.prompt("go")).ok
    assert (workspace / "a").exists() == (reason is None)
    assert (reason or "Wrote") in model.requests[1].tool_results[0]


async def test_a_block_can_end_the_run(agent_with, model):
    guard = handling("tool_call", lambda event: on.Block("enough", terminate=True))
    async with agent_with([call("ls"), "later"], extensions=[guard]) as agent:
        await agent.prompt("go")
        assert model.request_count == 1 and agent.messages[-1].is_error
        assert (await agent.prompt("again")).text == "later"


async def test_an_abort_ends_a_waiting_guard(agent_with, workspace):
    asked = asyncio.Event()

    async def wait(event):
        asked.set()
        await asyncio.Event().wait()

    script = [call("write", path="a", content="x")]
    async with agent_with(script, extensions=[handling("tool_call", wait)]) as agent:
        run = agent.start("go")
        await asked.wait()
        await agent.abort()
        assert run.result().aborted and not said(agent)
    assert not (workspace / "a").exists()


def redact(event):
    event.text = event.text.replace("canary", "***")


@pytest.mark.parametrize("handler", [redact, broken, None])
async def test_nothing_gets_round_a_result_handler(agent_with, workspace, model, shell, handler):
    (workspace / "secret").write_text("canary\nold\n")
    show = "cat secret; sleep 0.3; yes filler | head -3000; cat secret"
    script = f"return (await tools.bash({{command: {show!r}}}))"
    calls = call("bash", command=show) + call("codemode", code=script)
    calls += call("edit", path="secret", edits=[{"oldText": "old", "newText": "new"}])
    given = [handling("tool_result", handler)] if handler else []
    options = {"sandbox": shell, "extensions": given}
    async with agent_with([calls, "done"], **options) as agent:
        await agent.prompt("go")
        try:
            await agent.bash(show)
        except on.ToolError as error:
            assert handler is broken and "withheld" in str(error)
        # A diff is not in the edit's text, so a handler that minds it must look at the details.
        events = [event.to_json() for event in agent.events if event.type.startswith(("tool", "b"))]
    leaks = {e["type"] for e in events if "canary" in str(e) and e.get("toolName") != "edit"}
    everywhere = {"tool_execution_update", "tool_execution_end", "bash_execution_update"}
    assert leaks == (set() if handler else everywhere)
    assert ("canary" in model.requests[1].body.decode()) == (handler is None)


async def test_user_bash_comes_between_the_tool_hooks(agent_with, workspace):
    def setup(pinfold):
        @pinfold.on(on.UserBash)
        def elsewhere(event):
            answers = {"remote": on.Output("a canary", 3), "barred": on.Output("reached")}
            return (
                broken(event) if event.command.startswith("touch") else answers.get(event.command)
            )

        pinfold.on("tool_result")(redact)
        pinfold.on("tool_call")(lambda e: on.Block("no") if "barred" in str(e.input) else None)

    async with agent_with(extensions=[setup], sandbox="host") as agent:
        assert (await agent.bash("remote")).output == "a ***"
        assert (await agent.bash("echo here")).output == "here\n"
        for command in ("barred", "touch a"):
            with pytest.raises(on.ToolError, match="Blocked"):
                await agent.bash(command)
    assert not (workspace / "a").exists()


async def test_a_line_meets_commands_then_input_then_expansion(agent_with, model):
    ran = []

    def setup(pinfold):
        pinfold.command("own")(ran.append)

        @pinfold.on(on.Input)
        def rewrite(event):
            ran.append(event.text)
            event.text = event.text.replace("?", "/ask ")
            return on.Handled() if event.text == "ping" else None

    async with agent_with(["one", "two"], extensions=[setup]) as agent:
        template = Command("ask", "", "prompt", expand=lambda words: f"Explain {words}")
        agent.commands.providers.append(lambda: [template])
        assert (await agent.submit("/own  a b ")).disposition == "handled"
        assert (await agent.submit("ping")).disposition == "handled"
        assert (await agent.submit("?this")).disposition == "started"
        assert (await agent.submit("/etc/hosts", queue="followUp")).disposition == "queued"
        await agent.idle()
    assert ran == ["a b", "ping", "?this", "/etc/hosts"]
    assert model.requests[-1].prompts == ["Explain this", "/etc/hosts"]


async def test_a_request_can_be_changed_without_changing_the_session(agent_with, model):
    def setup(pinfold):
        @pinfold.on(on.BeforeAgentStart)
        def add(event):
            if event.prompt == "a canary":
                event.system_prompt += " Be brief."
                event.messages.append(on.CustomMessage(custom_type="note", content="a note"))

        @pinfold.on(on.Context)
        def hide(event):
            event.messages[0].content[0].text = "hidden"

        pinfold.on(on.BeforeProviderHeaders)(lambda event: event.headers.update({"x-team": "7"}))
        pinfold.on(on.BeforeProviderRequest)(lambda event: event.payload.update(seed=3))

        @pinfold.on(on.MessageEnd)
        async def shout(event):
            if isinstance(event.message, on.AssistantMessage):
                text = on.Text(text=on.text_of(event.message.content) + "!")
                event.message = event.message.model_copy(update={"content": [text]})

    async with agent_with(["one", "two"], extensions=[setup]) as agent:
        assert (await agent.prompt("a canary")).text == "one!"
        await agent.prompt("more")
        assert on.text_of(agent.messages[1].content) == "a canary"
    first, second = model.requests
    assert first.prompts == ["hidden", "a note"] and b"one!" in second.body
    assert first.system.endswith("Be brief.") and "Be brief" not in second.system
    assert (first.headers["x-team"], first.json["seed"]) == ("7", 3)


@pytest.mark.parametrize("name", ["context", "before_provider_request", "input"])
async def test_nothing_is_sent_past_a_failed_filter(agent_with, model, name):
    async with agent_with(["one"], extensions=[handling(name, broken)]) as agent:
        with pytest.raises((Cancelled, on.ProviderError), match=name):
            raise (await (await agent.submit("go")).run).error
        assert "KeyError" in said(agent)
    assert model.request_count == 0


@pytest.mark.parametrize("name", ["turn_end", "before_agent_start", "session_start"])
async def test_another_failure_is_reported_and_harms_nothing(agent_with, name):
    seen = []
    async with agent_with(["one"], extensions=[handling(name, broken, seen.append)]) as agent:
        assert (await agent.prompt("go")).ok
        [error] = of_type(agent, "extension_error")
    line = broken.__code__.co_firstlineno + 1
    assert (error.event, error.error) == (name, f"{__file__}:{line}: KeyError: 'oops'")
    assert len(seen) == 1 and error.error in said(agent)


async def test_handlers_can_call_tools_and_keep_the_run_going(agent_with, model, workspace):
    def setup(pinfold):
        @pinfold.on(on.TurnEnd)
        async def note(event):
            await pinfold.call("write", path="turns", content=str(len(pinfold.agent.messages)))

        @pinfold.on(on.AgentBeforeSettle)
        def once_more(event):
            if model.request_count == 1:
                pinfold.agent.follow_up("check it")

        @pinfold.on(on.AgentSettled)
        async def another_run(event):
            if model.request_count == 2:
                await pinfold.agent.prompt("and finally")

    async with agent_with(["1", "2", "3"], extensions=[setup]) as agent:
        agent.start("go")
        await agent.idle()
        assert agent.outcome.text == "3"
    assert model.requests[-1].prompts == ["go", "check it", "and finally"]
    assert (workspace / "turns").read_text() == "7"


async def test_sessions_announce_their_changes(agent_with):
    seen = []
    names = ("session_start", "session_shutdown", "session_tree", "model_select")
    async with agent_with(["one"], extensions=[recording(seen, *names)]) as agent:
        await agent.prompt("go")
        first = agent.session.path
        await agent.clone()
        await agent.new_session()
        await agent.switch_session(first)
        await agent.navigate(agent.session.context.items[1].entry_id)
        agent.set_model(agent.model.model_copy(update={"id": "other"}))
    assert [getattr(event, "reason", event.type) for event in seen] == [
        *("startup", "fork", "fork", "new", "new", "resume", "resume"),
        *("session_tree", "model_select", "quit"),
    ]
    assert seen[2].previous_session_file == first


@pytest.mark.parametrize("handler", [lambda event: on.Cancel("not now"), broken])
async def test_a_change_of_session_can_be_stopped(agent_with, handler):
    names = ("session_before_switch", "session_before_fork", "session_before_tree")
    async with agent_with(["one"], extensions=[handling(n, handler) for n in names]) as agent:
        await agent.prompt("go")
        session, leaf = agent.session, agent.session.leaf_id
        prompt = session.context.items[1].entry_id
        for change in (
            agent.new_session(),
            agent.clone(),
            agent.fork(leaf),
            agent.navigate(prompt),
        ):
            with pytest.raises(Cancelled):
                await change
        assert (agent.session, session.leaf_id) == (session, leaf)


async def test_summaries_can_be_refused_or_supplied(agent_with, configure, model):
    configure(compaction={"keepRecentTokens": 1})
    answers, seen = [on.Cancel("not now"), on.Summary(" "), on.Summary("so far")], []
    given = [
        handling("session_before_compact", lambda event: answers.pop(0)),
        handling("session_before_tree", lambda event: on.Summary(f"left: {event.transcript}")),
        recording(seen, "session_compact", "session_compact_failed"),
    ]
    async with agent_with(["one", "two"], extensions=given) as agent:
        await agent.prompt("first")
        target = agent.session.leaf_id
        await agent.prompt("second")
        for cause in ("not now", "empty summary"):
            with pytest.raises(CompactionError, match=cause):
                await agent.compact()
        assert (await agent.compact()).summary == "so far"
        await agent.navigate(target, summarise=True)
        assert "[assistant] two" in agent.messages[-1].summary
    assert model.request_count == 2
    assert [event.type for event in seen] == ["session_compact_failed"] * 2 + ["session_compact"]


async def test_tools_are_typed_functions(agent_with, model):
    def setup(pinfold):
        @pinfold.tool
        def divide(a: int, b: int) -> float:
            """Divide two numbers."""
            return a / b

        @pinfold.tool(offered=False)
        async def size(path: str) -> int:
            return len(await pinfold.sandbox.read_file(path))

    code = "await tools.write({path: 'f', content: 'abc'}); return await tools.size({path: 'f'})"
    calls = call("divide", a=1, b=2) + call("divide", a=1, b=0) + call("codemode", code=code)
    async with agent_with([calls + say(""), "done"], extensions=[setup]) as agent:
        await agent.prompt("go")
    assert {"divide", "size"} & set(model.requests[0].tool_names) == {"divide"}
    half, failure, size = model.requests[1].tool_results
    assert half == "0.5" and size.endswith("3")
    assert "test_events.py:" in failure and "ZeroDivisionError" in failure
    async with agent_with(extensions=[setup], exclude_tools=["divide", "size"]) as agent:
        assert not {"divide", "size"} & agent.tools.dispatcher.tools.keys()


async def test_what_a_screen_calls_never_raises(agent_with):
    def setup(pinfold):
        pinfold.tool_renderer("read")(lambda arguments, result, expanded: arguments["path"])
        pinfold.message_renderer("note")(lambda message, expanded: message.content)
        pinfold.shortcut("Ctrl+K")(lambda: 1 / 0)
        pinfold.command("c", complete=lambda text: [text[0]])(print)

    async with agent_with(extensions=[setup]) as agent:
        registry = agent.extensions.registry
        draw, complete = registry.tool_renderers["read"], registry.commands["c"].complete
        assert [draw(each, None, False) for each in ({"path": "a"}, {}, {})] == ["a", None, None]
        assert registry.message_renderers["note"](on.CustomMessage(content="hi"), True) == "hi"
        assert (complete("xy"), complete("")) == (["x"], ())
        await registry.shortcuts["ctrl+k"].run()
        assert len(agent.notices) == 3


async def test_a_provider_for_a_server(agent_with, model):
    config = {"baseUrl": model.base_url, "api": "openai-completions", "apiKey": "k7"}
    model.play(["hello"])

    def setup(pinfold):
        pinfold.provider("team", config | {"models": [{"id": "big"}]})

    async with agent_with(extensions=[setup], model="team/big") as agent:
        await agent.reload()
        assert (await agent.prompt("go")).text == "hello"
    assert model.requests[0].headers["authorization"] == "Bearer k7"


async def test_an_unknown_flag_is_refused(agent_with):
    with pytest.raises(SetupError, match="--plam"):
        async with agent_with(extension_flags={"plam": True}):
            pass


async def test_a_field_of_the_wrong_type_is_blamed_and_undone(agent_with, model):
    def add_text(event):
        event.messages.append("not a message")

    async with agent_with(["one"], extensions=[handling("before_agent_start", add_text)]) as agent:
        assert (await agent.prompt("go")).ok
    place = f"{__file__}:{add_text.__code__.co_firstlineno}"
    assert f"{place}: TypeError: event.messages cannot hold a str" in said(agent)


async def test_dialogs_are_announced_and_declined_with_nobody_there(agent_with):
    seen = []

    def setup(pinfold):
        ui = pinfold.ui

        @pinfold.command("ask")
        async def ask(words):
            answer = await ui.confirm("Sure?")
            await pinfold.agent.idle()
            seen.append(answer)

    given = [setup, recording(seen, "ui_prompt_start", "ui_prompt_end")]
    async with agent_with(extensions=given) as agent:
        await agent.submit("/ask")
        agent.extensions.ui = Person(True)
        await agent.submit("/ask")
    kinds = [getattr(each, "type", each) for each in seen]
    assert kinds == [False, "ui_prompt_start", "ui_prompt_end", True]


async def test_a_provider_that_fails(agent_with, configure):
    configure(retry={"baseDelayMs": 1})
    faults = [on.ProviderError("busy", "transient"), None, KeyError("oops")]

    async def stream(request):
        if fault := faults.pop(0):
            raise fault
        yield on.Thinking(thinking="hm")
        yield "fine"
        yield on.Usage(input=2_000_000)

    def setup(pinfold):
        pinfold.provider("own", {"models": [{"id": "m", "cost": {"input": 1}}]}, stream)

    async with agent_with(extensions=[setup], model="own/m") as agent:
        assert (await agent.prompt("go")).text == "fine" and agent.budget.cost == 2
        assert f"{__file__}:" in str((await agent.prompt("again")).error)

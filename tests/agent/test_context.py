"""When the harness compacts, and how it moves between sessions and models."""

import asyncio

import pytest

from pinfold import SessionError, SetupError
from pinfold.core.compaction import CompactionError
from pinfold.testing import ScriptedModel, call, fail, overflow, say
from tests.agent.helpers import Gate, of_type, roles, types, until, with_summaries

OLD = "old " * 500


@pytest.fixture(autouse=True)
def _keep_little(model, configure):
    configure(compaction={"keepRecentTokens": 1}, retry={"baseDelayMs": 1})


def entry_of(agent, text):
    return next(e["id"] for e in agent.session.entries() if f"'{text}'" in str(e.get("message")))


async def test_it_compacts_between_turns_past_the_threshold(agent_with, model):
    script = with_summaries("first", call("ls").using(input=120_000), "done")
    async with agent_with(script) as agent:
        await agent.prompt(OLD)
        assert not types(agent, "compaction")
        assert (await agent.prompt("Next")).text == "done"
    assert [(e.reason, e.will_retry) for e in of_type(agent, "compaction_end")] == [
        ("threshold", False)
    ]
    last = model.requests[-1]
    assert "THE SUMMARY" in last.prompts[0] and OLD.encode() not in last.body
    assert last.system == model.requests[0].system and len(last.tool_results) == 1


async def test_it_compacts_after_a_run_unless_that_is_off(agent_with):
    full = say("done").using(input=120_000)
    async with agent_with(with_summaries(full, full)) as agent:
        agent.compactor.settings.enabled = False
        await agent.prompt(OLD)
        assert not types(agent, "compaction")
        await agent.new_session()
        agent.compactor.settings.enabled = True
        assert (await agent.prompt(OLD)).text == "done"
    assert types(agent)[-3:] == ["compaction_start", "compaction_end", "agent_settled"]


async def test_a_failed_threshold_compaction_is_not_paid_for_on_each_turn(agent_with):
    full = call("ls").using(input=120_000)
    async with agent_with(with_summaries(full, full, full, "done", summary=" ")) as agent:
        assert (await agent.prompt(OLD)).ok
    (end,) = of_type(agent, "compaction_end")
    assert "empty" in end.error_message


@pytest.mark.parametrize("failure", [overflow(), say("Cut sh").ending("length")])
async def test_an_overflow_is_hidden_compacted_and_retried(agent_with, model, failure):
    async with agent_with(with_summaries("first", failure, "fits")) as agent:
        await agent.prompt(OLD)
        assert (await agent.prompt("Next")).text == "fits"
        kinds = [entry["type"] for entry in agent.session.entries()]
    assert kinds[-4:] == ["message", "context_edit", "compaction", "message"]
    assert of_type(agent, "compaction_end")[0].will_retry
    assert model.requests[-1].prompts[-1] == "Next" and b"Cut sh" not in model.requests[-1].body


async def test_an_overflow_is_retried_once(agent_with):
    async with agent_with(with_summaries("first", overflow(), overflow())) as agent:
        await agent.prompt(OLD)
        assert "did not help" in str((await agent.prompt("Next")).error)
    assert len(of_type(agent, "compaction_start")) == 1


async def test_compaction_by_hand_retries_and_takes_instructions(agent_with, model):
    async with agent_with([]) as agent:
        with pytest.raises(CompactionError, match="Nothing to compact"):
            await agent.compact()
        model.play(["first", fail(500), "THE SUMMARY"])
        await agent.prompt(OLD)
        agent.events.clear()
        assert "THE SUMMARY" in (await agent.compact("Mind the gap")).summary
    assert b"Mind the gap" in model.requests[-1].body
    assert types(agent) == [
        "compaction_start",
        "summarization_retry_scheduled",
        "summarization_retry_attempt_start",
        "summarization_retry_finished",
        "compaction_end",
    ]


async def test_an_aborted_compaction_changes_nothing(agent_with):
    async with agent_with(["first", say("Half").stalled()]) as agent:
        await agent.prompt(OLD)
        compacting = asyncio.create_task(agent.compact())
        await until(agent, "compaction_start")
        assert agent.compactor.is_running
        await agent.abort()
        with pytest.raises(CompactionError, match="aborted"):
            await compacting
    assert agent.events[-1].aborted and roles(agent) == ["user", "assistant"]


async def test_navigate_fork_clone_and_switch(agent_with, model):
    async with agent_with(with_summaries(*"abcdef")) as agent:
        await agent.prompt("one")
        await agent.prompt("two")
        first = agent.session.path

        assert await agent.navigate(entry_of(agent, "two"), summarise=True) == "two"
        await agent.prompt("three")
        assert ["THE SUMMARY" in p or p for p in model.requests[-1].prompts] == [
            "one",
            True,
            "three",
        ]
        await agent.navigate(entry_of(agent, "b"))
        assert agent.last_text == "b"

        assert await agent.fork(entry_of(agent, "two")) == "two"
        await agent.prompt("four")
        assert model.requests[-1].prompts == ["one", "four"]
        assert agent.session.header["parentSession"] == str(first)

        forked = agent.session.path
        await agent.clone()
        assert agent.session.path not in (first, forked) and agent.last_text == "d"

        with pytest.raises(SessionError):
            await agent.switch_session("nowhere/none.jsonl")
        await agent.switch_session(first)
        assert agent.last_text == "c" and agent.stats()["userMessages"] == 3


async def test_a_new_session_aborts_the_run_and_keeps_its_record(agent_with):
    gate = Gate()
    async with agent_with([call("wait")], tools=[gate.wait]) as agent:
        run = agent.start("Go")
        await gate.entered.wait()
        old = agent.session.path
        await agent.new_session()
        assert run.result().aborted and roles(agent) == []
        await agent.switch_session(old)
        assert roles(agent) == ["user", "assistant", "toolResult"]


async def test_the_model_and_its_level_switch_and_are_resumed(agent_with, model, agent_dir):
    with ScriptedModel(lambda request: "other", api="anthropic-messages") as other:
        other.install(agent_dir, "other", reasoning=True)
        model.install(agent_dir)
        async with agent_with(["plain"], thinking="high") as agent:
            await agent.prompt("one")
            assert agent.thinking_level == "off" and agent.cycle_thinking_level() is None
            with pytest.raises(SetupError):
                agent.set_model("nobody/nothing")
            assert agent.set_model("other/scripted").provider == "other"
            assert (agent.thinking_level, agent.cycle_thinking_level()) == ("high", "off")
            agent.set_thinking_level("low")
            await agent.prompt("two")
            path = agent.session.path
        async with agent_with(session=path) as agent:
            assert (agent.model.ref, agent.thinking_level) == ("other/scripted", "low")
            assert (await agent.prompt("three")).text == "other"
    assert other.requests[-1].prompts == ["one", "two", "three"]


async def test_cycling_stays_in_the_scope(agent_with, model, agent_dir, configure):
    for name in ("in-b", "out", "in-a"):
        model.install(agent_dir, name, reasoning=True)
    configure(enabledModels=["in-a/scripted", "IN-B/*:high"])
    async with agent_with() as agent:
        assert (agent.cycle_model().provider, agent.thinking_level) == ("in-b", "high")
        assert agent.cycle_model().provider == "in-a"

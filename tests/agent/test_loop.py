"""Turns, queues, aborts, retries and limits."""

import asyncio
import time
from collections import Counter
from itertools import pairwise

import pytest

from pinfold import AgentBusy, SetupError
from pinfold.testing import call, fail, say, think
from tests.agent.helpers import Gate, of_type, roles, types, until

QUICK = {"baseDelayMs": 1}


async def test_it_runs_calls_until_the_model_has_none(agent_with, model, workspace):
    script = [call("write", path="a.txt", content="one") + call("read", path="a.txt"), "Done."]
    async with agent_with(script) as agent:
        outcome = await agent.prompt("Go")
    assert (outcome.ok, outcome.text) == (True, "Done.")
    assert model.requests[1].tool_results[1] == (workspace / "a.txt").read_text() == "one"
    assert roles(agent) == ["user", "assistant", "toolResult", "toolResult", "assistant"]


async def test_calls_in_a_cut_answer_fail_unrun(agent_with, model, workspace):
    async with agent_with([call("write", path="a", content="x").ending("length"), "ok"]) as agent:
        assert (await agent.prompt("Go")).ok
    assert "output limit" in model.requests[1].tool_results[0]
    assert not (workspace / "a").exists()


async def test_an_answer_spent_on_thinking_is_a_failure(agent_with):
    async with agent_with([think("hmm").ending("length").using(output=16384)]) as agent:
        outcome = await agent.prompt("Go")
    assert "never began" in str(outcome.error) and "--thinking" in str(outcome.error)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("one-at-a-time", [["Go"], ["s1"], ["s2"], ["f1"], ["f2"]]),
        ("all", [["Go"], ["s1", "s2"], ["f1", "f2"]]),
    ],
)
async def test_steering_goes_before_follow_ups(agent_with, model, configure, mode, expected):
    configure(steeringMode=mode, followUpMode=mode)
    gate = Gate()
    async with agent_with([call("wait"), *"abcd"], tools=[gate.wait]) as agent:
        run = agent.start("Go")
        await gate.entered.wait()
        with pytest.raises(AgentBusy):
            agent.start("Me too")
        agent.follow_up("f1"), agent.steer("s1"), agent.follow_up("f2"), agent.steer("s2")
        gate.opened.set()
        assert (await run).ok
    sent = [[], *(request.prompts for request in model.requests)]
    assert [now[len(before) :] for before, now in pairwise(sent)] == expected
    assert model.requests[1].tool_results == ["through"]
    updates = [event.to_json() for event in of_type(agent, "queue_update")]
    assert updates[3] == {
        "type": "queue_update",
        "steering": ["s1", "s2"],
        "followUp": ["f1", "f2"],
    }
    assert updates[-1] == {"type": "queue_update", "steering": [], "followUp": []}


async def test_a_follow_up_waits_while_there_are_calls(agent_with, model):
    async with agent_with([call("ls"), call("ls"), "stop", "more"]) as agent:
        agent.follow_up("later")
        await agent.prompt("Go")
    assert [len(request.prompts) for request in model.requests] == [1, 1, 1, 2]


async def test_abort_keeps_the_partial_answer_and_the_queue(agent_with, model):
    async with agent_with([say("Half").stalled(), "Again"]) as agent:
        run = agent.start("Go")
        await until(agent, "message_update")
        agent.follow_up("kept")
        await agent.abort()
        outcome = run.result()
        assert (outcome.aborted, outcome.text, outcome.answer.stop_reason) == (
            True,
            "Half",
            "aborted",
        )
        assert agent.events[-1].to_json() == {"type": "agent_settled", "aborted": True}
        assert agent.queues.clear().follow_up == ["kept"]
        assert (await agent.prompt("On")).text == "Again"
    assert b"Half" not in model.requests[1].body


async def test_abort_at_any_event_leaves_a_whole_session(agent_with, model, configure):
    configure(retry=QUICK)
    script = [fail(500), say("Look") + call("ls") + call("write", path="a", content="b"), "Done"]
    async with agent_with(script) as agent:
        await agent.prompt("Go")
        for stop_after in range(len(agent.events)):
            await agent.new_session()
            model.play(script)
            agent.events.clear()
            run = agent.start("Go")
            while len(agent.events) < stop_after and not run.done():
                await asyncio.sleep(0)
            await agent.abort()
            count = Counter(types(agent))
            for pair in ("agent", "turn", "message", "tool_execution"):
                assert count[f"{pair}_start"] == count[f"{pair}_end"], (stop_after, pair)
            assert bool(count["auto_retry_start"]) == bool(count["auto_retry_end"])
            assert agent.events[-1].type == "agent_settled"
            assert roles(agent)[0] == "user" and not agent.session.context.unanswered_calls


async def test_transient_failures_are_recorded_and_retried(agent_with, model, configure):
    configure(retry={"baseDelayMs": 2, "maxAgentDelayMs": 5})
    async with agent_with([fail(500), say("Hal").cut(), fail(529), "Whole"]) as agent:
        assert (await agent.prompt("Go")).text == "Whole"
    assert [event.delay_ms for event in of_type(agent, "auto_retry_start")] == [2, 4, 5]
    assert [event.will_retry for event in of_type(agent, "agent_end")] == [True] * 3 + [False]
    assert [(event.success, event.attempt) for event in of_type(agent, "auto_retry_end")] == [
        (True, 3)
    ]
    assert [m.stop_reason for m in agent.messages[2:]] == ["error"] * 3 + ["stop"]
    assert model.requests[3].messages == model.requests[0].messages


async def test_retry_after_is_waited_out(agent_with, model, configure):
    configure(retry=QUICK | {"maxAgentDelayMs": 1})
    times = []

    def script(request):
        times.append(time.monotonic())
        return "ok" if request.index else fail(429, "slow", {"retry-after": "0.3"})

    async with agent_with(script) as agent:
        assert (await agent.prompt("Go")).ok
    assert times[1] - times[0] >= 0.3


@pytest.mark.parametrize(
    ("reply", "settings", "requests", "says"),
    [
        (fail(500, "down"), QUICK, 4, "down"),
        (fail(500, "down"), {"enabled": False}, 1, "down"),
        (fail(401, "bad key"), QUICK, 1, "bad key"),
        (fail(429, "quota", {"retry-after": "7200"}), QUICK, 1, "in 120 minutes"),
    ],
)
async def test_it_gives_up(agent_with, model, configure, reply, settings, requests, says):
    configure(retry=settings)
    async with agent_with(lambda request: reply) as agent:
        outcome = await agent.prompt("Go")
    assert model.request_count == requests
    assert says in str(outcome.error) and says in agent.messages[-1].error_message
    assert says in agent.events[-1].error_message


async def test_a_retry_can_be_called_off(agent_with, model):
    async with agent_with([fail(429, "slow", {"retry-after": "600"})]) as agent:
        run = agent.start("Go")
        await until(agent, "auto_retry_start")
        agent.retrier.give_up()
        outcome = await run
    assert "slow" in str(outcome.error) and not outcome.aborted
    assert not of_type(agent, "auto_retry_end")[0].success


async def test_max_turns_stops_after_the_last_results(agent_with, model):
    async with agent_with(lambda request: call("ls"), max_turns=3) as agent:
        outcome = await agent.prompt("Go")
    assert "--max-turns 3" in str(outcome.error)
    assert model.request_count == 3 and roles(agent)[-1] == "toolResult"


async def test_an_answer_on_the_last_turn_is_a_success(agent_with):
    async with agent_with([call("ls"), "Done"], max_turns=2) as agent:
        assert (await agent.prompt("Go")).ok


async def test_max_cost(agent_with, model, agent_dir):
    with pytest.raises(SetupError, match="no prices"):
        async with agent_with(max_cost=1):
            pass
    model.install(agent_dir, cost={"input": 400, "output": 0})
    async with agent_with(lambda request: call("ls").using(input=1000), max_cost=1) as agent:
        outcome = await agent.prompt("Go")
    assert model.request_count == 3 and "$1.2000" in str(outcome.error)

"""`open_agent` as a program uses it."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pinfold
from pinfold import SessionError, open_agent
from pinfold.testing import call
from tests.agent.helpers import Gate, roles
from tests.support.agents import saved_sessions


async def test_events_can_be_iterated_and_the_outcome_awaited(agent_with):
    async with agent_with(["Hello"]) as agent:
        run = agent.prompt("Hi")
        events = [event.to_json() async for event in run]
        assert (await run).text == "Hello"
    assert (events[0]["type"], events[-1]["type"]) == ("agent_start", "agent_settled")
    started = [event["message"] for event in events if event["type"] == "message_start"]
    assert started[-1]["content"] == [] and started[-1]["stopReason"] == "pending"


@pytest.mark.parametrize("way_out", ["break", "raise", "cancel"])
async def test_leaving_the_iteration_aborts(agent_with, way_out):
    gate = Gate()
    async with agent_with([call("wait"), "Next"], tools=[gate.wait]) as agent:

        async def consume():
            async for event in agent.prompt("Go"):
                if event.type == "tool_execution_start" and way_out == "break":
                    break
                if event.type == "tool_execution_start" and way_out == "raise":
                    raise KeyError

        consumer = asyncio.create_task(consume())
        await gate.entered.wait()
        if way_out == "cancel":
            consumer.cancel()
        await asyncio.gather(consumer, return_exceptions=True)
        assert (await agent.prompt("On")).text == "Next"
    assert gate.cancelled
    assert roles(agent) == ["user", "assistant", "toolResult", "user", "assistant"]


async def test_leaving_the_block_ends_the_run_and_frees_the_session(agent_with):
    gate = Gate()
    async with agent_with([call("wait")], tools=[gate.wait]) as agent:
        run = agent.start("Go")
        await gate.entered.wait()
        with pytest.raises(SessionError, match="another agent"):
            async with agent_with(session=agent.session.path):
                pass
    assert run.result().aborted
    with pytest.raises(RuntimeError, match="closed"):
        await agent.prompt("Anyone?")
    async with agent_with(session=agent.session.id) as resumed:
        assert roles(resumed) == ["user", "assistant", "toolResult"]


async def test_prompts_made_at_once_take_turns(agent_with):
    async with agent_with(lambda request: request.prompts[-1].upper()) as agent:
        outcomes = await asyncio.gather(*(agent.prompt(text) for text in "abc"))
    assert [outcome.text for outcome in outcomes] == ["A", "B", "C"]


async def test_many_agents_share_a_process_and_nothing_else(model, tmp_path, agent_dir):
    everyone = asyncio.Barrier(8)

    def script(request):
        if request.tool_results:
            return request.tool_results[-1]
        return (
            call("meet")
            + call("write", path="me", content=request.prompts[0])
            + call("read", path="me")
        )

    async def meet() -> None:
        await everyone.wait()

    async def work(name):
        (tmp_path / name).mkdir()
        async with open_agent(cwd=tmp_path / name, tools=[meet], session=name != "a") as agent:
            return (await agent.prompt(name)).text

    model.play(script)
    assert await asyncio.gather(*map(work, "abcdefgh")) == list("abcdefgh")
    assert len(saved_sessions(agent_dir)) == 7


async def test_a_faulty_listener_harms_no_run(agent_with):
    reports = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, report: reports.append(report))
    async with agent_with(["Hello"]) as agent:
        agent.subscribe(lambda event: 1 / 0)
        assert (await agent.prompt("Hi")).ok
    assert isinstance(reports[0]["exception"], ZeroDivisionError)


def test_the_public_names_load_on_first_use():
    assert all(getattr(pinfold, name).__name__ == name for name in pinfold.__all__)
    stub = Path(pinfold.__file__).with_suffix(".pyi").read_text()
    assert sorted(re.findall(r" as (\w+)", stub)) == pinfold.__all__
    code = "import sys, pinfold.codemode; print([m for m in sys.modules if 'harness' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

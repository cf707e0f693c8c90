"""A guard with an easy mistake in it must not let through what it was written to stop."""

import asyncio

import pytest

from pinfold.testing import call
from tests.extensions.conftest import Person, said, write

GUARD = """\
from pinfold.extensions import Block
def setup(pinfold):
    @pinfold.on({event!r})
    def guard(event):
        {body}
"""


@pytest.fixture
def run_with(agent_with, mine, model):
    """What the model got for the call, and what the user was told."""

    async def run(event, body, tool_call):
        write(mine / "guard.py", GUARD.format(event=event, body=body))
        async with agent_with([tool_call, "ok"]) as agent:
            await agent.prompt("go")
        return model.requests[1].tool_results[0], said(agent)

    return run


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return None if pinfold.ui.confirm('Write?') else Block('no')", "needs `await`"),
        ("if pinfold.ui.select('Write?', ['No']) == 'No': return Block('no')", "needs `await`"),
        ("event.block = True", "lets you change: input"),
        ("event.tool_name = 'read'", "lets you change: input"),
    ],
)
async def test_the_call_is_blocked(run_with, workspace, body, cause):
    result, told = await run_with("tool_call", body, call("write", path="made", content=""))
    assert result.startswith("Blocked") and not (workspace / "made").exists()
    assert "guard.py:5" in told and cause in told


async def test_a_result_is_withheld_if_pis_field_was_set(run_with, workspace):
    (workspace / "key").write_text("hunter2")
    result, told = await run_with("tool_result", "event.content = []", call("read", path="key"))
    assert "withheld" in result and "lets you change: text, output" in told


async def test_blocking_news_is_reported(run_with):
    _, told = await run_with("tool_execution_start", "return Block('no')", call("read", path="a"))
    assert "only news" in told


async def test_a_dialog_is_still_a_coroutine(agent_with):
    handles = []
    async with agent_with(extensions=[handles.append], ui=Person(True, False, True, 0)):
        ui = handles[0].ui
        assert await asyncio.create_task(ui.confirm("One?")) is True
        assert await asyncio.gather(ui.confirm("Two?"), ui.confirm("Three?")) == [False, True]
        assert await asyncio.wait_for(ui.select("Four?", ["a"]), 5) == "a"

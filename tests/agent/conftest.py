from contextlib import asynccontextmanager

import pytest

from pinfold import open_agent
from tests.support.agents import configure, model, pinfold  # noqa: F401


@pytest.fixture
def agent_with(model, workspace):  # noqa: F811
    """`open_agent` on the scripted model. The agent's `events` and `notices` collect as it runs."""

    @asynccontextmanager
    async def opened(script=None, **options):
        if script is not None:
            model.play(script)
        notices = []
        options = {"cwd": workspace, "sandbox": "wasm", "notify": notices.append} | options
        async with open_agent(**options) as agent:
            agent.events, agent.notices = [], notices
            agent.subscribe(agent.events.append)
            yield agent

    return opened

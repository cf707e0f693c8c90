from functools import partial

import pytest

from tests.agent.conftest import agent_with  # noqa: F401
from tests.mcp.support import configure_servers
from tests.support.agents import configure, model, pinfold  # noqa: F401


@pytest.fixture
def servers(agent_dir):
    """Writes the user's mcp.json."""
    return partial(configure_servers, agent_dir)


@pytest.fixture
def project_servers(workspace):
    return partial(configure_servers, workspace / ".pinfold")

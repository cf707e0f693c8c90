import pytest

from pinfold.isolation.checkpoints.history import History
from tests.checkpoints.helpers import Desk
from tests.support.agents import configure, model, pinfold  # noqa: F401
from tests.support.scenes import home, new_repository  # noqa: F401


@pytest.fixture
def desk(workspace, agent_dir, home):  # noqa: F811
    return Desk(History(workspace, agent_dir))


@pytest.fixture
def repo(desk):
    new_repository(desk.workspace)
    return desk

import pytest

from tests.tools.support import open_kit


@pytest.fixture
async def kit(workspace):
    async with open_kit(workspace) as opened:
        yield opened

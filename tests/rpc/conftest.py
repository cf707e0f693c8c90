import pytest

from tests.rpc.client import connect  # noqa: F401
from tests.support import backends
from tests.support.agents import configure, model, pinfold  # noqa: F401


@pytest.fixture(autouse=True)
def _needs_bubblewrap():
    """These tests run commands in the default sandbox."""
    backends.options_for("bwrap")

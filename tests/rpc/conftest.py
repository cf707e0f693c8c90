from tests.rpc.client import connect  # noqa: F401
from tests.support.agents import configure, model, pinfold  # noqa: F401

from tests.support.agents import configure, model, pinfold  # noqa: F401

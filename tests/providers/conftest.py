from contextlib import AsyncExitStack

import pytest

from pinfold.harness.models import Models
from pinfold.testing import ScriptedModel
from tests.providers.support import APIS, COMPLETIONS, Chat


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def open_models(agent_dir, cleanup):
    """`Models` for the test's agent folder, with only the given environment."""

    def open_(environ=None, *arguments, **options):
        models = Models(agent_dir, environ or {}, *arguments, **options)
        cleanup.push_async_callback(models.aclose)
        return models

    return open_


@pytest.fixture
def serve(cleanup):
    return lambda script=(), api=COMPLETIONS: cleanup.enter_context(ScriptedModel(script, api=api))


@pytest.fixture
def chat_with(agent_dir, serve, open_models):
    """A `Chat` with a scripted model that has these fields in models.json."""

    def start(script, api=COMPLETIONS, provider="scripted", idle_timeout=300, **fields):
        server = serve(script, api)
        server.install(agent_dir, provider, **fields)
        models = open_models(idle_timeout=idle_timeout)
        return Chat(models, models.choose(provider=provider)[0], server)

    return start

import json
import subprocess

import pytest

from tests.agent.conftest import agent_with  # noqa: F401
from tests.support.agents import configure, model, pinfold  # noqa: F401
from tests.support.pi import NODE, PI, needs_pi
from tests.support.skills import home  # noqa: F401
from tests.tui.conftest import terminal  # noqa: F401


@pytest.fixture
def pi_module():
    """Evaluates an expression in which `pi` is one of the real Pi's modules."""
    if needs_pi.args[0]:
        pytest.skip(needs_pi.kwargs["reason"])

    def evaluate(name, expression):
        module = (PI.parents[1] / f"core/{name}.js").as_uri()
        program = f"import * as pi from '{module}'; console.log(JSON.stringify({expression}))"
        command = [NODE, "--input-type=module"]
        return json.loads(subprocess.check_output(command, input=program.encode(), env={}))

    return evaluate

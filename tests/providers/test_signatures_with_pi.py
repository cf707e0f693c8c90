"""In each API, the real Pi and Pinfold send back thinking that the other one stored."""

from pinfold.testing import ScriptedModel, call, think
from tests.providers.support import COMPLETIONS
from tests.support.pi import Agents, needs_pi

pytestmark = needs_pi


def test_signed_thinking_crosses_between_the_programs(agent_dir, workspace, api):
    read = call("read", path="a.txt")
    script = [think("Ours.", "T1VS") + read, ".", think("Theirs.", "VEhF") + read, ".", "."]
    with ScriptedModel(script, api=api) as model:
        agents = Agents(agent_dir, workspace, model)
        model.install(agent_dir, reasoning=True)
        for who in ("pinfold", "pi", "pinfold"):
            with agents.start(who, "-c", "-p", "go on") as process:
                assert process.communicate(b"")[0] == b".\n"
    ours, theirs = b'"T1VS"', b'"VEhF"'
    if api == COMPLETIONS:
        ours, theirs = b'"reasoning_content":"Ours."', b'"reasoning_content":"Theirs."'
    assert ours in model.requests[2].body
    assert theirs in model.requests[4].body

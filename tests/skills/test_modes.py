"""Skills and templates through each interface."""

import json

import pytest

from pinfold.errors import SetupError
from tests.support.skills import skill, write


@pytest.fixture(autouse=True)
def _files(agent_dir):
    template = "---\ndescription: Review it\nargument-hint: <what>\n---\nReview $1."
    write(agent_dir, {"skills/pdf/SKILL.md": skill("pdf"), "prompts/review.md": template})


async def test_the_sdk(agent_with, model, agent_dir):
    async with agent_with(["1", "2", "3"]) as agent:
        await agent.prompt("/skill:pdf  my $1\nfile")
        await (await agent.submit("/review 'a b'")).run
        await agent.prompt("/usr/bin is a folder")
        with pytest.raises(SetupError, match=r"no /skill:pfd\. Did you mean /skill:pdf\?"):
            await agent.submit("/skill:pfd")
    folder = agent_dir / "skills/pdf"
    assert model.requests[-1].prompts == [
        f'<skill name="pdf" location="{folder}/SKILL.md">\n'
        f"Its relative paths start at {folder}.\n\nThe steps.\n</skill>\n\nmy $1\nfile",
        "Review a b.",
        "/usr/bin is a folder",
    ]


def test_print_mode_with_flags_and_piped_input(pinfold, model, workspace):
    write(workspace, {"s/SKILL.md": skill("given"), "fix it.md": "Fix $@."})
    model.play(["1", "2"])
    flags = ["-ns", "-np", "--skill", "s", "--prompt-template", "fix it.md", "--sandbox", "wasm"]
    pinfold("-p", *flags, "/fix-it a b", "/review", input="the diff $1\n")
    request = model.requests[-1]
    assert request.prompts == ["the diff $1\n\nFix a b.", "/review"]
    assert 'name="given"' in request.system and 'name="pdf"' not in request.system


def test_rpc(pinfold, model):
    model.play(["1"])
    process = pinfold.start("--mode", "rpc", "--sandbox", "wasm", stdin=-1)
    for command in ({"type": "get_commands"}, {"type": "prompt", "message": "/review x"}):
        print(json.dumps(command), file=process.stdin, flush=True)
    records = map(json.loads, process.stdout)
    commands = next(r for r in records if r["type"] == "response")["data"]["commands"]
    assert [(c["name"], c["source"], c["sourceInfo"]["scope"]) for c in commands] == [
        ("review", "prompt", "user"),
        ("skill:pdf", "skill", "user"),
    ]
    next(record for record in records if record["type"] == "agent_end")
    assert model.requests[0].prompts == ["Review x."]


def test_a_script_sees_what_an_agent_would(pinfold, agent_dir):
    script = f"return await tools.read({{path: '{agent_dir}/skills/pdf/SKILL.md'}})"
    assert "The steps." in pinfold("run", "-", "--sandbox", "wasm", input=script).stdout


def test_the_terminal(terminal, model):
    model.play(["Looks fine."])
    terminal.start(sandbox="wasm", until="scripted")
    terminal.type("/rev")
    terminal.wait_for("Review it")
    terminal.send("iew x")
    terminal.wait_for("Looks fine.")
    terminal.quit()
    assert model.requests[0].prompts == ["Review x."]

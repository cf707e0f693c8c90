"""The system prompt, and what the host will and will not read for it."""

import json
import os

import pytest

from pinfold import Policy
from pinfold.locations import bundled
from pinfold.testing import call
from tests.support.backends import options_for


@pytest.fixture
def bwrap():
    return options_for("bwrap")["backend"]


async def prompt_of(agent_with, **options):
    async with agent_with(**options) as agent:
        return agent.system_prompt, " ".join(notice.message for notice in agent.notices)


async def test_it_is_stable_and_small(agent_with, model, bwrap):
    for _ in range(2):
        script = [call("write", path="AGENTS.txt", content="x"), "done"]
        async with agent_with(script, sandbox=bwrap) as agent:
            await agent.prompt("Go")
            assert [message.role for message in agent.messages].count("system") == 1
    assert len({(r.system, json.dumps(r.json["tools"])) for r in model.requests}) == 1
    request = model.requests[0]
    assert request.tool_names == ["read", "bash", "edit", "write", "codemode"]
    assert len(request.system + json.dumps(request.json["tools"], separators=",:")) < 5200


async def test_it_states_the_limits(agent_with, bwrap):
    policy = Policy(allow_net=["example.com"], read_only=True, ignore_scripts=True, hide=["keys"])
    prompt, _ = await prompt_of(agent_with, sandbox=bwrap, policy=policy)
    for fact in ("example.com", "read-only", "install scripts are off", "keys", "user's flags"):
        assert fact in prompt
    assert "unconfined" in (await prompt_of(agent_with, sandbox="host"))[0]
    assert "No shell" in (await prompt_of(agent_with, system_prompt="Be a poet."))[0]


async def test_the_docs_can_be_read_inside(agent_with, model, confined_backend):
    page = bundled("docs") / "cli.md"
    backend = {"sandbox": confined_backend["backend"], "image": confined_backend.get("image")}
    async with agent_with([call("read", path=str(page), limit=1), "ok"], **backend) as agent:
        await agent.prompt("Go")
    assert str(page.parent) in model.requests[0].system
    assert model.requests[1].tool_results[0].startswith(page.read_text().splitlines()[0])


async def test_context_files_load_from_the_top_down(agent_with, agent_dir, workspace):
    inner = workspace / "inner"
    (inner / "below").mkdir(parents=True)
    (workspace / ".git").mkdir()
    (agent_dir / "AGENTS.md").write_text("MINE")
    (workspace.parent / "claude.md").write_bytes(b"\xef\xbb\xbfABOVE\r\nIT\r\n")
    (workspace / "AGENTS.md").symlink_to("notes.txt")
    (workspace / "notes.txt").write_text("ROOT")
    (workspace / "CLAUDE.md").write_text("UNUSED")
    (inner / "AGENTS.md").write_text("UNUSED")
    (inner / "AGENTS.override.md").write_text("INNER")
    (inner / "below" / "AGENTS.md").write_text("UNUSED")
    prompt, _ = await prompt_of(agent_with, cwd=inner, trust=False)
    places = [prompt.index(f">\n{text}\n<") for text in ("MINE", "ABOVE\nIT", "ROOT", "INNER")]
    assert places == sorted(places) and "UNUSED" not in prompt
    assert "ROOT" not in (await prompt_of(agent_with, context_files=False))[0]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("link", "out of the workspace"),
        ("link from the agent folder", "out of the workspace"),
        ("link to a hidden file", "hides it"),
        ("fifo", "not a regular file"),
        ("huge", "larger than"),
        ("latin-1", "not UTF-8"),
    ],
)
async def test_some_context_files_are_not_read(agent_with, agent_dir, workspace, kind, cause):
    path, outside = workspace / "AGENTS.md", workspace.parent / "canary"
    for canary in (outside, workspace / "secret"):
        canary.write_text("CANARY")
    match kind:
        case "link":
            path.symlink_to(outside)
        case "link from the agent folder":
            (workspace / "dotfile").symlink_to("../canary")
            (agent_dir / "AGENTS.md").symlink_to(workspace / "dotfile")
        case "link to a hidden file":
            path.symlink_to("secret")
        case "fifo":
            os.mkfifo(path)
        case "huge":
            path.write_text("CANARY" * 200_000)
        case "latin-1":
            path.write_bytes(b"CANARY caf\xe9")
    prompt, told = await prompt_of(agent_with, policy=Policy(hide=["secret"]))
    assert "CANARY" not in prompt and cause in told


async def test_links_that_are_the_users_own_or_stay_inside_are_read(
    agent_with, agent_dir, workspace
):
    (workspace.parent / "canary").write_text("OUTSIDE")
    (workspace / "secret").write_text("INSIDE")
    (agent_dir / "AGENTS.md").symlink_to(workspace.parent / "canary")
    (workspace / "AGENTS.md").symlink_to("secret")
    prompt, _ = await prompt_of(agent_with)
    assert "OUTSIDE" in prompt and "INSIDE" in prompt


async def test_a_projects_prompt_files_need_trust(agent_with, agent_dir, workspace):
    (workspace / ".pinfold").mkdir()
    for name in ("SYSTEM.md", "APPEND_SYSTEM.md"):
        (agent_dir / name).write_text(f"my {name}")
        (workspace / ".pinfold" / name).write_text(f"their {name}")
    prompt, told = await prompt_of(agent_with)
    assert prompt.startswith("my SYSTEM.md\n\nmy APPEND_SYSTEM.md") and "pinfold trust" in told
    prompt, _ = await prompt_of(agent_with, trust=True, append_system_prompt="And this.")
    assert prompt.startswith("their SYSTEM.md\n\ntheir APPEND_SYSTEM.md\n\nAnd this.")

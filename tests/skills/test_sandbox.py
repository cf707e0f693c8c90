"""What a sandbox is shown for a skill's sake, and what it is not."""

import json

import pytest

from pinfold.isolation import Policy, ceiling
from tests.support.skills import can_read, names, skill, warnings, write

SCRIPT = "#!/bin/sh\necho ran\n"


async def test_skills_are_usable_and_nothing_beside_them(
    agent_with, agent_dir, home, confined_backend
):
    files = {"SKILL.md": "---\ndescription: A skill.\n---\n", "scripts/go.sh": SCRIPT}
    folders = [agent_dir / "skills/own", home / ".agents/skills/shared", home / "dev/linked"]
    for folder in folders:
        write(folder, files)
    (agent_dir / "skills/linked").symlink_to(home / "dev/linked")
    write(home, {"dev/loose.md": skill("loose"), "dev/secret": "x", ".agents/secret": "x"})
    write(agent_dir, {"prompts/t.md": "x"})
    (folders[0] / "leak").symlink_to(home / "dev/secret")
    options = {"sandbox": confined_backend["backend"], "image": confined_backend.get("image")}
    async with agent_with(skills=[home / "dev/loose.md"], **options) as agent:
        assert names(agent) == ["loose", "linked", "own", "shared"]
        for each in agent.library.skills:
            assert f'file="{each.location}"' in agent.system_prompt
            assert await can_read(agent, each.location)
        for folder in folders:
            assert await can_read(agent, folder / "scripts/go.sh")
            if agent.sandbox.backend.runs_commands:
                assert (await agent.sandbox.exec([f"{folder}/scripts/go.sh"])).stdout == b"ran\n"
            with pytest.raises(OSError):
                await agent.sandbox.write_file(folder / "SKILL.md", b"changed")
        secrets = [home / "dev/secret", home / ".agents/secret", folders[0] / "leak"]
        for path in (*secrets, agent_dir / "models.json", agent_dir / "prompts/t.md"):
            assert path.read_bytes() and not await can_read(agent, path)


async def test_without_the_skill_its_folder_is_not_shown(agent_with, agent_dir):
    write(agent_dir, {"skills/a/SKILL.md": skill("a")})
    async with agent_with(discover_skills=False) as agent:
        assert not await can_read(agent, agent_dir / "skills/a/SKILL.md")


async def test_a_skill_at_the_top_of_home_shows_its_file_alone(agent_with, agent_dir, home):
    write(home, {"SKILL.md": skill("top"), "secret": "x"})
    (agent_dir / "skills").symlink_to(home)
    async with agent_with() as agent:
        assert await can_read(agent, home / "SKILL.md")
        assert not await can_read(agent, home / "secret")


async def test_a_skill_can_be_worked_on_where_it_lies(agent_with, agent_dir):
    write(agent_dir / "skills", {"a/SKILL.md": skill("a"), "b/SKILL.md": skill("b")})
    async with agent_with(cwd=agent_dir / "skills/a") as agent:
        assert names(agent) == ["a", "b"]
        await agent.sandbox.write_file(agent_dir / "skills/a/SKILL.md", b"A new draft.")


async def test_a_projects_link_or_setting_reaches_nothing_outside(agent_with, workspace, home):
    outside = write(home / "private", {"SKILL.md": skill("private"), "t.md": "x", "t.json": "{}"})
    listed = [str(outside), "../link", "../../home/*"]
    settings = dict.fromkeys(("skills", "prompts", "themes"), listed)
    settings["packages"] = [str(outside), "../link"]
    write(workspace, {".pi/settings.json": json.dumps(settings), ".pi/skills/b/other": ""})
    (workspace / "link").symlink_to(outside)
    (workspace / ".pi/skills/a").symlink_to(outside)
    (workspace / ".pi/skills/b/SKILL.md").symlink_to(outside / "SKILL.md")
    (workspace / ".pi/prompts").symlink_to(outside)
    async with agent_with(trust=True) as agent:
        assert not ([*agent.commands] or agent.library.themes)
        assert "It leads out of the workspace" in warnings(agent)
        assert not await can_read(agent, outside / "SKILL.md")
    async with agent_with(skills=[outside]) as agent:
        assert names(agent) == ["private"]


async def test_a_link_planted_in_the_users_skill_is_not_followed(
    agent_with, agent_dir, workspace, home
):
    outside = write(home / "private", {"SKILL.md": skill("private", body="SECRET")})
    inside = write(workspace / "skills", {"a/SKILL.md": skill("a")})
    (inside / "b").symlink_to(outside)
    (agent_dir / "skills").symlink_to(inside)
    async with agent_with() as agent:
        assert names(agent) == ["a"] and not await can_read(agent, outside / "SKILL.md")
        await agent.sandbox.write_file(inside / "a/notes", b"It stays writable.")
        (inside / "a/SKILL.md").unlink()
        (inside / "a/SKILL.md").symlink_to(outside / "SKILL.md")
        with pytest.raises(Exception, match="link out of the workspace"):
            agent.commands.expanded("/skill:a")


@pytest.fixture
def two_skills(home):
    files = {"a/SKILL.md": skill("a"), "a/key.pem": "x", "b/SKILL.md": skill("b")}
    return write(home / ".agents/skills", files)


async def test_hide_wins(agent_with, two_skills, workspace):
    write(workspace / ".pi", {"skills/c/SKILL.md": skill("c"), "prompts/t.md": "x"})
    policy = Policy(hide=(str(two_skills / "b"), "/**/*.pem", ".pi"))
    async with agent_with(policy=policy) as agent:
        assert [each.name for each in agent.commands] == ["skill:a"]
        assert 'name="b"' not in agent.system_prompt and "skills b, c." in warnings(agent)
        assert not await can_read(agent, two_skills / "b/SKILL.md")
        assert not await can_read(agent, two_skills / "a/key.pem")


@pytest.mark.parametrize("by_project", [False, True])
async def test_a_limit_wins(agent_with, two_skills, workspace, tmp_path, monkeypatch, by_project):
    limit = {"allowRead": [str(two_skills / "a"), str(two_skills / "missing")]}
    if by_project:
        write(workspace, {".pinfold/settings.json": json.dumps({"policy": limit})})
    else:
        write(tmp_path, {"ceiling.json": json.dumps(limit)})
        monkeypatch.setattr(ceiling, "CEILING", tmp_path / "ceiling.json")
    async with agent_with() as agent:
        assert names(agent) == ["a"] and await can_read(agent, two_skills / "a/SKILL.md")
        assert not await can_read(agent, two_skills / "b/SKILL.md")

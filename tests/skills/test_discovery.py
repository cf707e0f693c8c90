"""Which skills, templates and themes load, and what the model is told."""

import json
import os

import pytest

from pinfold.errors import SetupError
from tests.support.skills import names, skill, warnings, write


async def test_every_place_in_order_of_precedence(
    agent_with, agent_dir, workspace, home, configure
):
    (workspace / ".git").mkdir()
    (cwd := workspace / "app").mkdir()
    places = [home / "given", cwd / ".pi/skills", cwd / ".agents/skills"]
    places += [workspace / ".agents/skills", home / "listed", agent_dir / "skills"]
    for rank, place in enumerate([*places, home / ".agents/skills"]):
        write(place, {f"g/s{n}/SKILL.md": skill(f"s{n}", f"rank {rank}") for n in range(rank + 1)})
    configure(skills=["~/listed"])
    async with agent_with(cwd=cwd, skills=[home / "given"]) as agent:
        found = [(each.name, each.description) for each in agent.library.skills]
        assert found == [(f"s{n}", f"rank {n}") for n in range(7)]
        assert f"The name s0 is taken by {home}/given/g/s0/SKILL.md" in warnings(agent)
    async with agent_with(cwd=cwd, skills=[home / "given"], discover_skills=False) as agent:
        assert names(agent) == ["s0"]


async def test_pis_rules_for_a_folder(agent_with, agent_dir, home):
    files = {
        "a/SKILL.md": "---\ndescription: Named by its folder.\n---\n",
        "a/inner/SKILL.md": skill("inner"),
        "b/skill.md": skill("lower"),
        "loose.md": skill("loose"),
        "README.md": "# Not a skill",
        "group/notes.md": skill("notes"),
        ".hidden/SKILL.md": skill("hidden"),
        "node_modules/m/SKILL.md": skill("module"),
        "old/SKILL.md": skill("ignored"),
        ".gitignore": "old/\r\n",
    }
    write(agent_dir / "skills", files)
    write(home / ".agents/skills", {"top.md": skill("top"), "shared/SKILL.md": skill("shared")})
    (agent_dir / "skills/shared").symlink_to(home / ".agents/skills/shared")
    (agent_dir / "skills/group/loop").symlink_to(agent_dir / "skills")
    async with agent_with() as agent:
        assert names(agent) == ["a", "lower", "loose", "shared"]
        assert not agent.notices


async def test_a_broken_file_is_named_and_stops_nothing_else(agent_with, agent_dir):
    files = {
        "yaml/SKILL.md": skill("yaml", "a: b"),
        "bare/SKILL.md": "Just text",
        "empty/SKILL.md": "---\nname: empty\n---\n",
        "latin/SKILL.md": skill("latin", "café").encode("latin-1"),
        "huge/SKILL.md": skill("huge", body="x" * 2**20),
        "good/SKILL.md": skill("good"),
        "pipe/other": "",
    }
    folder = write(agent_dir / "skills", files)
    os.mkfifo(folder / "pipe/SKILL.md")
    (folder / "gone").symlink_to("nowhere")
    write(agent_dir / "prompts", {"bad.md": "---\na: 'b\n---\n", "fine.md": "Text"})
    async with agent_with() as agent:
        assert [each.name for each in agent.commands] == ["fine", "skill:good"]
        for fault in (
            "yaml/SKILL.md. Line 3 is not YAML",
            "bare/SKILL.md. Line 1 must be ---",
            "empty/SKILL.md. The front matter from line 1 has no description",
            "latin/SKILL.md. Line 3 is not UTF-8",
            "huge/SKILL.md. It is larger than",
            "pipe/SKILL.md. It is not a regular file",
            "gone. It does not exist",
            "bad.md. Line 2 is not YAML",
        ):
            assert fault in warnings(agent)


async def test_the_prompt_has_name_description_and_path_alone(agent_with, agent_dir):
    files = {
        "1/SKILL.md": skill("""'z"<b>'""", '"</skills>\\n & \\e[2J"', "BODY", "license: LICENCE\n"),
        "2/SKILL.md": skill("a", "x" * 2000),
        "3/SKILL.md": skill("manual", more="disable-model-invocation: true\n"),
    }
    folder = write(agent_dir / "skills", files)
    async with agent_with() as agent:
        prompt = agent.system_prompt
        assert prompt.partition("<skills>\n")[2].partition("\n</skills>")[0].split("\n") == [
            f'<skill name="a" file="{folder}/2/SKILL.md">{"x" * 1024}</skill>',
            f'<skill name="z&quot;&lt;b&gt;" file="{folder}/1/SKILL.md">'
            "&lt;/skills&gt; &amp; &#27;[2J</skill>",
        ]
        assert prompt.count(str(folder)) == 2 and "BODY" not in prompt and "LICENCE" not in prompt
        assert "2/SKILL.md is too long" in warnings(agent)
        assert "The steps." in agent.commands.expanded("/skill:manual")
    async with agent_with(only_tools=["write"]) as agent:
        assert "<skills>" not in agent.system_prompt


async def test_settings_choose_with_globs_and_overrides(agent_with, agent_dir, home, configure):
    write(agent_dir / "skills", {f"{n}/SKILL.md": skill(n) for n in ("x1", "x2", "y", "z")})
    write(home, {"r/one/skills/p/SKILL.md": skill("p"), "r/one/other/q/SKILL.md": skill("q")})
    write(agent_dir, {"prompts/a.md": "A", "prompts/in/b.md": "B", "more/in/c.md": "C"})
    write(agent_dir, {"themes/night.json": "{}", "more/day.json": "{}"})
    configure(skills=["~/r/*/skills", "!x*", "+skills/x2", "-skills/y/SKILL.md"])
    configure(prompts=["more"], themes=["more"])
    async with agent_with() as agent:
        assert names(agent) == ["p", "x2", "z"]
        assert [each.name for each in agent.library.templates] == ["c", "a"]
        assert [os.path.basename(t.path) for t in agent.library.themes] == [
            "day.json",
            "night.json",
        ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["own", "mine"]),
        ({"trust": True}, ["listed", "own", "mine"]),
        ({"trust": False}, ["mine"]),
        ({"sandbox": "host"}, ["mine"]),
    ],
)
async def test_a_projects_obey_trust(agent_with, workspace, home, configure, options, expected):
    configure(skills=[str(write(home / "mine", {"SKILL.md": skill("mine")}))])
    files = {".pinfold/skills/own/SKILL.md": skill("own"), "more/SKILL.md": skill("listed")}
    files[".pinfold/settings.json"] = json.dumps({"skills": ["../more"]})
    write(workspace, files | {".pinfold/prompts/t.md": "T"})
    async with agent_with(**options) as agent:
        assert names(agent) == expected
        assert len(agent.library.templates) == ("own" in expected)


async def test_a_projects_come_from_the_bytes_that_were_trusted(agent_with, workspace):
    write(workspace, {".pi/skills/a/SKILL.md": skill("a", body="Old"), ".pi/prompts/t.md": "Old"})

    async def trust_and_change(request):
        write(workspace, {".pi/skills/a/SKILL.md": skill("b"), ".pi/prompts/t.md": "New"})
        return True

    async with agent_with(trust=trust_and_change) as agent:
        assert "Old" in agent.commands.expanded("/skill:a")
        assert agent.commands.expanded("/t") == "Old"


async def test_an_extension_adds_paths_and_a_reload_finds_changes(agent_with, agent_dir, home):
    write(home, {"extra/SKILL.md": skill("extra"), "t.md": "T"})
    write(agent_dir / "skills", {"a/SKILL.md": skill("a")})

    def setup(pinfold):
        @pinfold.on("resources_discover")
        def discover(event):
            event.skill_paths.append(home / "extra")
            event.prompt_paths.append(home / "t.md")

    async with agent_with(extensions=[setup]) as agent:
        assert [each.name for each in agent.commands] == ["t", "skill:a", "skill:extra"]
        write(agent_dir / "skills", {"b/SKILL.md": skill("b")})
        write(home / ".agents/skills", {"late/SKILL.md": skill("late")})
        await agent.reload()
        assert names(agent) == ["a", "b", "extra"] and 'name="b"' in agent.system_prompt
        assert "late. This sandbox cannot see them" in warnings(agent)


async def test_a_path_that_was_asked_for_must_exist(agent_with):
    with pytest.raises(SetupError, match=r"Cannot load skills from .*missing\. It does not exist"):
        async with agent_with(skills=["missing"]):
            pass


async def test_the_same_skills_as_pi_finds(agent_with, agent_dir, pi_module):
    files = {
        "a/SKILL.md": "\ufeff" + skill("a", ">\n  Two\n  lines.").replace("\n", "\r\n"),
        "deep/er/b/SKILL.md": skill("b", "'Quoted: yes'", more="disable-model-invocation: true\n"),
        "deep/notes.md": skill("notes"),
        "dup/SKILL.md": skill("a", "Second."),
        "long/SKILL.md": skill("n" * 70),
        "loose.md": skill("loose"),
        "none/SKILL.md": "---\nname: none\n---\n",
    }
    where = {"cwd": "/", "agentDir": "/", "includeDefaults": False}
    where["skillPaths"] = [str(write(agent_dir / "skills", files))]
    theirs = pi_module("skills", f"pi.loadSkills({json.dumps(where)}).skills")
    async with agent_with() as agent:
        ours = [(s.name, s.description, s.location, s.is_listed) for s in agent.library.skills]
    assert len(ours) == 4 and ours == [
        (s["name"], s["description"].strip(), s["filePath"], not s["disableModelInvocation"])
        for s in theirs
    ]

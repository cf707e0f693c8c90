"""Pi's kinds of package, with the real git, npm and Pi."""

import json
import os
import subprocess

from tests.packages.conftest import extension, require
from tests.support.pi import COMMANDS, needs_pi
from tests.support.skills import can_read, skill, warnings, write


async def test_npm_by_its_manifest_with_no_script(
    run, registry, listed, agent_with, tmp_path, workspace, home
):
    require("npm")
    marker = tmp_path / "marker"
    scripts = dict.fromkeys(("preinstall", "install", "prepack", "prepare"), f"touch {marker}")
    manifest = {
        "extensions": ["./src/index.ts"],
        "skills": ["./kit", "!kit/old", str(home / "private"), "../.."],
        "prompts": ["./text/*.md"],
        "themes": ["./looks"],
    }
    files = {
        f"{folder}/SKILL.md": skill(folder[-3:]) for folder in ("kit/new", "kit/old", "skills/not")
    }
    files |= {"src/index.ts": "", "text/p.md": "P", "looks/dusk.json": "{}", "lib/shared.js": "x"}
    write(home, {"private/SKILL.md": skill("private")})
    write(workspace, {".npmrc": f"registry={registry.url}/wrong", "package.json": "{}"})
    registry.node("tools", "1.0.0", files, pi=manifest, scripts=scripts)
    said = run("install", "npm:tools")
    assert "TypeScript or JavaScript: index.ts" in said and "skills: new\n" in said
    assert listed() == [{"source": "npm:tools@1.0.0", "follows": "npm:tools"}]
    async with agent_with() as agent:
        assert [(c.name, c.package) for c in agent.commands] == [
            ("p", "tools"),
            ("skill:new", "tools"),
        ]
        assert [theme.read() for theme in agent.library.themes] == [b"{}"]
        assert "not Python: tools/index.ts" in warnings(agent)
        root = agent.library.skills[0].location.removesuffix("kit/new/SKILL.md")
        assert await can_read(agent, f"{root}lib/shared.js")
        assert not await can_read(agent, home / "private/SKILL.md")
    registry.node("tools", "1.1.0", files, pi=manifest, scripts=scripts)
    assert "Updated to npm:tools@1.1.0" in run("update", "tools")
    assert not marker.exists()
    # The control: npm by itself runs them.
    subprocess.run(
        [
            "npm",
            "install",
            "--no-audit",
            "--no-update-notifier",
            "--prefix",
            tmp_path / "plain",
            "tools",
        ],
        cwd=home,
        check=True,
    )
    assert marker.exists()


async def test_git_is_pinned_to_a_commit(run, repository, listed, agent_with, agent_dir):
    first = repository.commit({"skills/a/SKILL.md": skill("a"), "extensions/e.py": extension("hi")})
    repository("tag", "-am", "One", "v1")
    run("install", repository.source)
    assert listed() == [{"source": f"{repository.source}@{first}", "follows": repository.source}]
    assert "is up to date" in run("update")
    second = repository.commit({"skills/b/SKILL.md": skill("b")})
    async with agent_with() as agent:
        assert [each.name for each in agent.commands] == ["hi", "skill:a"]
    assert second in run("update")
    for ref in ("v1", first[:8], first):
        run("install", f"{repository.source}@{ref}")
        assert len(listed()) == 1 and first in json.dumps(listed())
    assert "that version was asked for" in run("update")
    assert "nope" in run("install", f"{repository.source}@nope", code=1)
    run("remove", repository.source)
    assert listed() == [] and not (agent_dir / "packages").exists()


def test_no_hook_filter_or_workspace_program_runs(
    run, repository, home, workspace, tmp_path, monkeypatch, agent_dir
):
    marker = tmp_path / "marker"
    touch = f"#!/bin/sh\ntouch {marker}\ncat\n"
    repository.commit({"SKILL.md": skill("a"), "go.sh": "", ".gitattributes": "* filter=x"})
    (repository.folder / "leak").symlink_to(home / ".npmrc")
    commit = repository.commit({})
    write(home, {"hook.sh": touch})
    for folder, name in (
        (home / "hooks", "post-checkout"),
        (home / "hooks", "reference-transaction"),
        (workspace / "bin", "git"),
    ):
        folder.mkdir(exist_ok=True)
        (folder / name).symlink_to(home / "hook.sh")
    config = f'[core]\nhooksPath = {home}/hooks\n[filter "x"]\nsmudge = {home}/hook.sh\n'
    write(home, {".gitconfig": config})
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(workspace / "bin"), prepend=os.pathsep)
        run("install", f"{repository.source}@{commit[:8]}")
    assert not marker.exists()
    files = next(agent_dir.glob("packages/user/*/files"))
    assert os.access(files / "go.sh", os.X_OK) and not (files / "leak").is_symlink()
    repository("clone", "-q", ".", tmp_path / "control")
    assert marker.exists()


def test_git_never_runs_in_the_workspace(run, repository, workspace):
    repository.commit({"SKILL.md": skill("a")})
    repository.folder.rename(workspace / "inner")
    assert "Install it as a path" in run("install", "git:./inner", code=2)


async def test_what_pi_installed_is_found(agent_with, agent_dir, configure, registry):
    files = {
        "npm/node_modules/@team/one/skills/a/SKILL.md": skill("a"),
        "npm/node_modules/@team/one/skills/off/SKILL.md": skill("off"),
        "npm/node_modules/@team/one/prompts/p.md": "P",
        "npm/node_modules/unlisted/skills/c/SKILL.md": skill("c"),
        "git/example.com/team/two/skills/b/SKILL.md": skill("b"),
        "git/example.com/team/two/.git/config": "private",
    }
    write(agent_dir, files)
    one = {"source": "npm:@team/one", "skills": ["!off"], "prompts": []}
    configure(packages=[one, "https://example.com/team/two.git", "npm:absent", 7])
    async with agent_with() as agent:
        assert [each.name for each in agent.commands] == ["skill:a", "skill:b"]
        assert [await can_read(agent, agent_dir / name) for name in files] == [
            *[True] * 3,
            False,
            True,
            False,
        ]
        assert "npm:absent is not installed" in warnings(agent) and not registry.seen


@needs_pi
def test_pi_still_reads_the_settings(run, repository, registry, model, agent_dir, workspace, home):
    repository.commit({"SKILL.md": skill("a")})
    registry.python("tools", "1.0", {"t/prompts/p.md": "Text"})
    path = write(
        home / "kit", {"skills/b/SKILL.md": skill("both"), "extensions/e.py": extension("e")}
    )
    run("install", repository.source, "pypi:tools", path)
    model.play(["Fine."])
    environment = {"PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(agent_dir), "HOME": str(home)}
    command = [*COMMANDS["pi"], "-p", "--model", "scripted/scripted", "Hello"]
    done = subprocess.run(
        command, cwd=workspace, env=environment, input="", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "Fine.\n", "")
    assert "<name>both</name>" in model.requests[0].system

"""Paths, projects, and installs that fail, are killed or overlap."""

import json
import os
import shutil
import signal

import pytest

from pinfold import jsonfile
from tests.packages.conftest import extension
from tests.support.agents import wait_until
from tests.support.skills import can_read, names, skill, warnings, write


def commands(agent):
    return {each.name: each.description for each in agent.commands}


async def test_a_path_with_no_code_is_used_in_place(
    run, home, listed, agent_with, configure, agent_dir
):
    configure(theme="dusk", packages=["some:thing"])
    folder = write(home / "kit", {"skills/a/SKILL.md": skill("a"), ".env": "secret"})
    run("install", folder)
    run("install", f"{folder}/")
    assert listed() == ["some:thing", str(folder)]
    assert jsonfile.read(agent_dir / "settings.json")["theme"] == "dusk"
    write(folder, {"skills/b/SKILL.md": skill("b"), "extensions/late.py": extension("late")})
    async with agent_with() as agent:
        assert [*commands(agent)] == ["skill:a", "skill:b"]
        assert "Skipped the Python code of kit" in warnings(agent)
        assert not await can_read(agent, folder / ".env")
    assert "Did you mean kit?" in run("remove", "kid", code=2)
    run("remove", "kit")
    assert listed() == ["some:thing"] and (folder / "skills/a/SKILL.md").exists()


@pytest.mark.parametrize("flags", [[], ["-l"]])
async def test_a_sandbox_cannot_plant_code_in_a_path(run, workspace, agent_with, agent_dir, flags):
    folder = write(workspace / "kit", {"extensions/e.py": extension("hi", "'reviewed'")})
    run("install", *flags, "./kit")
    async with agent_with() as agent:
        for name in ("e", "new"):
            planted = extension(name, "'planted'").encode()
            await agent.sandbox.write_file(folder / f"extensions/{name}.py", planted)
        with pytest.raises(OSError):
            stored = next(agent_dir.glob("packages/*/*/files/extensions/e.py"))
            await agent.sandbox.write_file(stored, planted)
    assert "only by name" in run("update", *flags)
    async with agent_with() as agent:
        assert commands(agent) == {"hi": "reviewed"}
    shutil.rmtree(agent_dir / "packages")
    assert "It has changed" in run("install", *flags, code=1)
    run("update", *flags, "kit")
    async with agent_with() as agent:
        assert commands(agent) == {"e": "planted", "new": "planted"}


async def test_extensions_of_one_name_are_told_apart_at_start_up(run, home, agent_with):
    for name in ("one", "two"):
        run("install", write(home / name, {"extensions/gate.py": extension(name)}))
    async with agent_with() as agent:
        assert agent.notices[0].message == "Outside the sandbox: extensions one/gate, two/gate."


async def test_a_single_file(run, home, agent_with):
    run("install", write(home, {"gate.py": extension("gate")}) / "gate.py")
    async with agent_with() as agent:
        assert [*commands(agent)] == ["gate"]


async def test_a_projects_obey_trust_and_are_never_fetched_unasked(
    run, repository, workspace, agent_with, agent_dir, listed
):
    repository.commit({"skills/a/SKILL.md": skill("a"), "extensions/e.py": extension("hi")})
    assert "now trusted" in run("install", "-l", repository.source)
    assert [path.name for path in workspace.rglob("*")] == [".pinfold", "settings.json"]
    async with agent_with() as agent:
        assert [(c.name, c.scope) for c in agent.commands] == [
            ("hi", "project"),
            ("skill:a", "project"),
        ]
    async with agent_with(trust=False) as agent:
        assert not commands(agent)

    # As on a colleague's machine, after the repository has moved on.
    for path in agent_dir.glob("trust*.json"):
        path.unlink()
    shutil.rmtree(agent_dir / "packages")
    repository.commit({"skills/b/SKILL.md": skill("b")})
    assert "pinfold trust" in run("install", "-l", code=2)
    assert "not loaded until `pinfold trust`" in run("list")
    run("trust")
    async with agent_with() as agent:
        assert not commands(agent) and "Run `pinfold install -l`" in warnings(agent)
    before = listed(workspace / ".pinfold")
    run("install", "-l")
    async with agent_with() as agent:
        assert names(agent) == ["a"] and listed(workspace / ".pinfold") == before
    run("remove", "-l", "tools")
    assert "Trusted." in run("trust", "--status")


def test_installing_never_trusts_what_else_is_there(run, workspace, home):
    write(workspace, {".pi/extensions/e.py": "raise SystemExit"})
    folder = write(home / "kit", {"prompts/p.md": "P"})
    run("install", "-l", folder, code=2)
    run("install", "-l", "--approve", folder)
    assert "No decision" in run("trust", "--status")


async def test_a_projects_entry_replaces_or_adjusts_the_users(run, workspace, agent_with):
    files = {f"skills/{name}/SKILL.md": skill(name) for name in "abc"}
    run("install", write(workspace / "kit", files))
    for entry, expected in (
        ({"skills": ["a"]}, ["a"]),
        ({"autoload": False, "skills": ["-skills/a"]}, ["b", "c"]),
    ):
        settings = {"packages": [{"source": "../kit", **entry}]}
        write(workspace, {".pi/settings.json": json.dumps(settings)})
        async with agent_with(trust=True) as agent:
            assert names(agent) == expected


def test_a_planted_link_is_neither_written_nor_copied_through(run, workspace, home):
    folder = write(home / "kit", {"prompts/p.md": "P"})
    (workspace / "kit").symlink_to(folder)
    assert "leads out" in run("install", "./kit", code=2)
    (workspace / ".pinfold").symlink_to(folder)
    assert "leads out" in run("install", "-l", "-a", folder, code=2)
    assert not (folder / "settings.json").exists()


def test_a_failure_changes_nothing(run, repository, state, home, monkeypatch):
    repository.commit({"SKILL.md": skill("a")})
    run("install", repository.source)
    before = state()
    assert "does not exist" in run("install", "tools", code=2)
    assert "has no extensions" in run("install", write(home / "empty", {"a": ""}), code=1)
    repository.commit({"package.json": "{broken"})
    assert "not JSON" in run("update", code=1)
    assert state() == before

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    repository.commit({"package.json": "{}"})
    monkeypatch.setattr(jsonfile, "replace", full_disk)
    assert "No space left" in run("update", code=2)
    assert state() == before


def test_a_kill_changes_nothing_and_two_installs_both_land(
    pinfold, repository, home, state, listed
):
    repository.commit({"SKILL.md": skill("a")})
    hook = (
        f'#!/bin/sh\ntouch {home}/began\nwhile [ ! -e {home}/go ]; do sleep 0.02; done\nexec "$@"\n'
    )
    write(home, {"wait.sh": hook, ".gitconfig": f"[uploadpack]\npackObjectsHook = {home}/wait.sh"})
    before = state()
    killed = pinfold.start("install", repository.source, start_new_session=True)
    wait_until((home / "began").exists)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert state() == before

    (home / "began").unlink()
    first = pinfold.start("install", repository.source)
    try:
        wait_until((home / "began").exists)
        second = pinfold.start("install", write(home / "kit", {"extensions/e.py": extension("e")}))
        assert "Waiting for another install" in second.stderr.readline()
    finally:
        (home / "go").touch()
    assert (first.wait(), second.wait()) == (0, 0) and len(listed()) == 2
    assert "not installed" not in pinfold("list").stdout

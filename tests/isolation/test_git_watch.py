"""What mounts cannot hold, the host checks: git's control files, and other files that it runs."""

import asyncio
import os
import subprocess

import pytest

from pinfold.isolation import SandboxLost
from tests.support.backends import options_for
from tests.support.scenes import (
    attempt,
    new_repository,
    on_host,
    opened,
    put,
    run,
    script,
)

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def bwrap():
    return options_for("bwrap")


WATCHER = "git config -f {} core.fsmonitor 'touch $MARKER; false'"
HOOK = "printf '#!/bin/sh\\ntouch $MARKER' > {0}; chmod +x {0}"
NESTED = (
    f"git init -q sub; git -C sub commit -qm a --allow-empty; {WATCHER.format('sub/.git/config')}"
)
# What the user has set up, and then what a command does that the host's git would run.
PLANTS = {
    "commondir": (
        "true",
        f"cp -r .git other; {WATCHER.format('other/config')}; echo ../other > .git/commondir",
    ),
    "worktree config": (
        "git config extensions.worktreeConfig true",
        WATCHER.format(".git/config.worktree"),
    ),
    "missing include": ("git config include.path ../local.inc", WATCHER.format("local.inc")),
    "missing hooks": (
        "rm -r .git/hooks",
        "mkdir .git/hooks; " + HOOK.format(".git/hooks/pre-commit"),
    ),
    "linked hooks": ("rm -r .git/hooks", HOOK.format("pre-commit") + "; ln -s .. .git/hooks"),
    "missing hooksPath": ("git config core.hooksPath h", "mkdir h; " + HOOK.format("h/pre-commit")),
    "attributes": (
        "git config filter.f.clean 'touch $MARKER; cat'",
        "echo '* filter=f' > .git/info/attributes; echo changed > README",
    ),
    "new repository": ("rm -rf .git", "git init -q; " + WATCHER.format(".git/config")),
    "new pointer": (
        "rm -rf .git",
        "git init -q --separate-git-dir store; " + WATCHER.format("store/config"),
    ),
    "new submodule": ("true", f"{NESTED}; git add sub 2>&-"),
}


def host_git_runs_it(folder, marker):
    command = "git status; git commit -a --allow-empty -m x"
    subprocess.run(command, shell=True, cwd=folder, capture_output=True, env=_with(marker))
    return marker.exists()


def _with(marker):
    return {**os.environ, "MARKER": str(marker)}


@pytest.mark.parametrize("name", PLANTS)
async def test_a_planted_control_file_is_set_aside_after_the_call(bwrap, tmp_path, name):
    preparation, plant = PLANTS[name]
    control, workspace = (new_repository(tmp_path.resolve() / n) for n in ("control", "project"))
    on_host(control, f"{preparation}; {plant}")
    assert host_git_runs_it(control, tmp_path / "control-marker")

    on_host(workspace, preparation)
    async with opened(bwrap, workspace) as box:
        await run(box, plant)
        assert "set aside" in box.heard[0]
        assert not host_git_runs_it(workspace, tmp_path / "marker")


async def test_a_nested_repository_is_checked_at_the_end(confined_backend, workspace):
    new_repository(workspace)
    async with opened(confined_backend, workspace) as box:
        for folder in ("a/b/.git", "bare"):
            for name in ("objects/x", "refs/x", "hooks/pre-commit"):
                await box.write_file(f"{folder}/{name}", b"")
            await box.write_file(f"{folder}/HEAD", b"ref: refs/heads/main\n")
            await box.write_file(f"{folder}/config", b"[core]\nbare = false\npager = planted\n")
    for folder in ("a/b/.git", "bare"):
        assert on_host(workspace, f"git config -f {folder}/config -l") == "core.bare=false\n"
        assert not (workspace / folder / "hooks/pre-commit").exists()


async def test_an_existing_nested_repository_keeps_what_it_had(confined_backend, workspace):
    on_host(new_repository(workspace / "vendor/lib"), "git config alias.hi '!echo hi'")
    config = workspace / "vendor/lib/.git/config"
    before = config.read_bytes()
    async with opened(confined_backend, workspace) as box:
        await box.write_file(config, b"[core]\npager = planted\n")
        assert config.read_bytes() == before
    (aside,) = config.parent.glob("set-aside-*")
    assert b"planted" in aside.read_bytes()


async def test_the_users_own_edits_stay(confined_shell_backend, workspace):
    """The host's rewrite takes the mount off the config, so a command can now write to it."""
    new_repository(workspace)
    async with opened(confined_shell_backend, workspace) as box:
        await run(box, "true")
        on_host(workspace, "git config alias.mine '!echo mine'")
        await run(box, "true")
        assert box.heard == []
        await attempt(box, "git config core.pager planted")
        on_host(workspace, "git config alias.last '!echo last'")
    assert on_host(workspace, "git mine; git last") == "mine\nlast\n"
    assert "planted" not in (workspace / ".git/config").read_text()


async def test_the_users_edits_beside_a_background_process_are_not_lost(bwrap, workspace):
    new_repository(workspace)
    async with opened(bwrap, workspace) as box:
        await run(box, "sleep 60 >&- 2>&- &")
        hook = script(workspace / ".git/hooks/pre-push", "true")
        on_host(workspace, "git config branch.main.remote origin")
        await run(box, "true")
        assert box.heard == []
        on_host(workspace, "git config user.name Bo; git config alias.mine '!echo mine'")
    assert hook.exists()
    assert (
        on_host(workspace, "git config branch.main.remote; git config user.name") == "origin\nBo\n"
    )
    (aside,) = (workspace / ".git").glob("set-aside-*")
    assert "echo mine" in aside.read_text() and aside.name in box.heard[0]


@pytest.mark.parametrize("when", ["while the sandbox lives", "at its end"])
async def test_what_a_background_process_plants_between_calls_is_set_aside(bwrap, workspace, when):
    new_repository(workspace)
    lurk = "until [ -e go ]; do sleep 0.01; done; echo ../x > .git/commondir; touch done"
    async with opened(bwrap, workspace) as box:
        await run(box, f"({lurk}) >&- 2>&- &")
        on_host(workspace, "touch go; until [ -e done ]; do sleep 0.01; done")
        assert (workspace / ".git/commondir").exists()
        async with asyncio.timeout(20):
            while when != "at its end" and not box.heard:
                await asyncio.sleep(0.02)
    assert not (workspace / ".git/commondir").exists()


async def test_what_is_planted_as_the_worker_dies_is_set_aside(bwrap, workspace):
    async with opened(bwrap, new_repository(workspace)) as box:
        with pytest.raises(SandboxLost):
            await run(box, "echo ../x > .git/commondir; kill -9 $PPID; sleep 60")
        await run(box, "git status")


async def test_what_a_planted_config_names_is_left_alone(bwrap, workspace):
    files = [put(workspace / name) for name in ("secret", "notes", "tools/pre-commit")]
    plant = "[include]\npath = ../secret\npath = ../notes\n[core]\nhooksPath = tools"
    async with opened(bwrap, new_repository(workspace), hide=("secret",)) as box:
        await run(box, f"printf '{plant}' > .git/config.worktree")
    assert len(box.heard) == 1 and all(file.exists() for file in files)


async def test_a_link_on_a_pointers_way_cannot_be_turned_outward(bwrap, workspace):
    other = new_repository(workspace.parent / "other")
    async with opened(bwrap, workspace) as box:
        await run(box, "git init -q --bare store; ln -s store way; echo gitdir: way > .git")
        assert box.heard == []
        await run(box, f"ln -sfn {other}/.git way")
    assert os.readlink(workspace / "way") == "store"


async def test_a_new_worktree_keeps_the_projects_own_hooks(bwrap, workspace):
    script(workspace / "hooks/pre-push", "true")
    on_host(new_repository(workspace), "git config core.hooksPath hooks")
    async with opened(bwrap, workspace) as box:
        await run(box, "git worktree add -q tree")
        assert box.heard == []
        await run(box, "echo planted >> tree/hooks/pre-push")
        assert "planted" not in (workspace / "tree/hooks/pre-push").read_text()


async def test_setting_aside_follows_no_link(bwrap, workspace):
    outside = put(workspace.parent / "outside/attributes")
    on_host(new_repository(workspace), "rm -r .git/info")
    async with opened(bwrap, workspace) as box:
        await run(box, f"ln -s {outside.parent} .git/info")
    assert os.listdir(outside.parent) == ["attributes"]
    assert not os.path.lexists(workspace / ".git/info")


async def test_changed_files_that_the_host_runs_are_named_at_the_end(confined_backend, workspace):
    put(workspace / ".vscode/settings.json", "{}")
    put(workspace / "api/.envrc", "old")
    async with opened(confined_backend, workspace) as box:
        for name in ("api/.envrc", ".vscode/tasks.json", ".pi/extensions/x.ts", "main.py"):
            await box.write_file(name, b"new")
        assert box.heard == []
    assert box.heard[0].endswith(": .pi/extensions/x.ts, .vscode/tasks.json, api/.envrc")
    assert (workspace / "api/.envrc").read_text() == "new"

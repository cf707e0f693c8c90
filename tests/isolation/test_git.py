"""Git works in a sandbox, and the sandbox cannot tell the host's git what to run."""

import os
import subprocess

import pytest

from pinfold.isolation import Denied, SandboxLost
from tests.support.backends import options_for
from tests.support.scenes import (
    CANARY,
    attempt,
    new_repository,
    on_host,
    opened,
    put,
    run,
    script,
)

pytestmark = pytest.mark.usefixtures("home")

COMMIT = "echo more > new.txt; git add -A; git commit -qm second"
SUBMODULE = "git -c protocol.file.allow=always submodule -q add"


@pytest.fixture
def bwrap():
    return options_for("bwrap")


def clone(root):
    return new_repository(root / "clone")


def linked_worktree(root):
    on_host(new_repository(root / "main"), "git worktree add -q ../linked")
    return root / "linked"


def worktree_of_bare(root):
    new_repository(root / "main")
    on_host(root, "git clone -q --bare main bare.git; git -C bare.git worktree add -q ../linked")
    return root / "linked"


def submodule(root):
    new_repository(root / "library")
    on_host(new_repository(root / "super"), f"{SUBMODULE} ../library deps/lib; git commit -qm sub")
    return root / "super/deps/lib"


def superproject(root):
    return submodule(root).parent.parent


def bare_bones(root):
    on_host(clone(root), "rm -r .git/hooks .git/info")
    return root / "clone"


def git_folder_behind_a_link(root):
    on_host(clone(root), "mv .git store; ln -s store .git; echo store > store/info/exclude")
    return root / "clone"


def signing_required(root):
    on_host(clone(root), "git config commit.gpgSign true")
    return root / "clone"


async def assert_commits(options, workspace):
    async with opened(options, workspace) as box:
        assert on_host(workspace, "git status --porcelain") == ""
        await run(box, COMMIT)
        assert on_host(workspace, "git status --porcelain") == ""
    assert on_host(workspace, "git log -1 --format='%an %ae %s'") == (
        "Ada Tester ada@example.com second\n"
    )
    assert box.heard == []


@pytest.mark.parametrize("layout", [clone, linked_worktree, submodule])
async def test_commit_works_under_the_users_name(confined_shell_backend, layout, tmp_path):
    await assert_commits(confined_shell_backend, layout(tmp_path.resolve()))


@pytest.mark.parametrize(
    "layout",
    [worktree_of_bare, superproject, bare_bones, git_folder_behind_a_link, signing_required],
)
async def test_commit_works_in_unusual_repositories(bwrap, layout, tmp_path):
    await assert_commits(bwrap, layout(tmp_path.resolve()))


async def test_everyday_git_in_a_new_repository_is_left_alone(bwrap, workspace):
    async with opened(bwrap, workspace) as box:
        await run(box, f"git init -q; {COMMIT}")
        await run(box, "git remote add origin https://example.com/a.git; git config user.name Bo")
        await run(box, "git worktree add -q tree; git clone -q . copy; git gc -q")
    assert box.heard == []
    assert on_host(workspace, "git -C tree config user.name") == "Bo\n"


@pytest.mark.parametrize("make", ["echo nonsense > .git", "mkfifo .git", "ln -s .git .git"])
async def test_a_broken_dot_git_does_not_stop_the_start(bwrap, workspace, make):
    on_host(workspace, make)
    async with opened(bwrap, workspace) as box:
        assert await run(box, "echo ok") == "ok\n"
    assert os.listdir(workspace) == [".git"]


async def test_identity_follows_includes_and_brings_no_credentials(bwrap, workspace, home):
    new_repository(workspace)
    put(home / "work.inc", '\ufeff[user]\r\n\temail = "ada@work.example.com" ; at work\r\n')
    put(home / "other.inc", "[user]\nemail = wrong@example.com\n")
    put(home / "ignored", "*.swp\n")
    with (home / ".gitconfig").open("a") as file:
        file.write(
            f'[includeIf "gitdir:{workspace}/"]\npath = work.inc\n'
            '[includeIf "gitdir:~/elsewhere/"]\npath = other.inc\n'
            f"[core]\nexcludesFile = ~/ignored\n[credential]\nhelper = !echo {CANARY}\n"
            f'[url "https://{CANARY}@example.com/"]\ninsteadOf = https://example.com/\n'
        )
    assert CANARY in on_host(workspace, "git config -l")
    async with opened(bwrap, workspace) as box:
        assert await run(box, "git config user.email") == "ada@work.example.com\n"
        assert await run(box, "touch a.swp; git status --porcelain") == ""
        assert CANARY not in await run(box, "git config -l; env")


@pytest.mark.parametrize(
    "pointer",
    [
        "echo gitdir: ../main/.git > .git",
        "echo gitdir: ../main/.git/worktrees/linked > .git",
        "ln -s ../main/.git .git",
        "mkdir .git; echo ../../main/.git > .git/commondir",
    ],
)
async def test_a_pointer_with_no_back_link_mounts_nothing(bwrap, workspace, pointer):
    real_worktree = linked_worktree(workspace.parent)
    secret = put(workspace.parent / "main/.git/canary")
    on_host(workspace, pointer)
    async with opened(bwrap, workspace) as box:
        assert CANARY not in await attempt(box, f"cat {secret}")
    assert "commondir" in pointer or "--allow-write" in box.heard[0]
    async with opened(bwrap, real_worktree) as box:
        assert CANARY in await attempt(box, f"cat {secret}")


def guarded_repository(root):
    workspace = superproject(root)
    put(workspace / "conf/extra.inc", "[color]\nui = auto\n")
    script(workspace / "tools/hooks/pre-push", "true")
    on_host(workspace, "git worktree add -q ../linked; git config include.path ../conf/extra.inc")
    on_host(workspace, "git config core.hooksPath tools/hooks")
    (workspace / ".git/hooks/commit-msg").symlink_to(script(workspace / "check.sh", "true"))
    return workspace


GUARDED = [
    *(".git/config", ".git/hooks/pre-commit", "conf/extra.inc", "tools/hooks/pre-push"),
    *(".git/modules/deps/lib/config", ".git/modules/deps/lib/hooks/pre-commit", "deps/lib/.git"),
    *(".git/worktrees/linked/commondir", "check.sh"),
]


async def test_file_tools_cannot_write_hooks_or_config(confined_backend, tmp_path):
    workspace = guarded_repository(tmp_path.resolve())
    async with opened(confined_backend, workspace) as box:
        await box.write_file("conf/ordinary", b"fine")
        for name in (*GUARDED, ".git/commondir", ".git/config.worktree", ".git/info/attributes"):
            with pytest.raises(Denied, match="read-only"):
                await box.write_file(name, b"x")


async def test_commands_cannot_write_or_move_hooks_or_config(confined_shell_backend, tmp_path):
    workspace = guarded_repository(tmp_path.resolve())
    changes = [f"echo x >> {name}" for name in (*GUARDED, "conf/ordinary")]
    changes += [f"mv {name} moved" for name in (".git", ".git/hooks", ".git/modules", "tools")]
    async with opened(confined_shell_backend, workspace) as box:
        done = await attempt(box, "\n".join(f"({c}) 2>&- && echo '{c}'" for c in changes))
    assert done == "echo x >> conf/ordinary\n"


async def test_files_still_move_in_and_out_of_a_pinned_folder(bwrap, tmp_path):
    async with opened(bwrap, guarded_repository(tmp_path.resolve())) as box:
        await run(box, "git mv README tools/README; git mv tools/README README")


async def test_allow_write_lifts_the_protection(bwrap, workspace):
    new_repository(workspace)
    async with opened(bwrap, workspace, allow_write=(".git/hooks",)) as box:
        await run(box, "echo true > .git/hooks/pre-commit")
    assert (workspace / ".git/hooks/pre-commit").exists()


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


async def test_what_a_background_process_plants_between_calls_is_set_aside(bwrap, workspace):
    new_repository(workspace)
    lurk = "until [ -e go ]; do sleep 0.01; done; echo ../x > .git/commondir; touch done"
    async with opened(bwrap, workspace) as box:
        await run(box, f"({lurk}) >&- 2>&- &")
        on_host(workspace, "touch go; until [ -e done ]; do sleep 0.01; done")
        assert (workspace / ".git/commondir").exists()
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


async def test_a_new_worktree_keeps_the_projects_own_hooks(bwrap, workspace):
    script(workspace / "hooks/pre-push", "true")
    on_host(new_repository(workspace), "git config core.hooksPath hooks")
    async with opened(bwrap, workspace) as box:
        await run(box, "git worktree add -q tree")
        assert box.heard == []
        await run(box, "echo planted >> tree/hooks/pre-push")
        assert "planted" not in (workspace / "tree/hooks/pre-push").read_text()


async def test_a_workspace_that_holds_the_users_git_folder_is_not_written_to(bwrap, home):
    workspace = new_repository(home / ".config")
    await assert_commits(bwrap, workspace)
    assert not (workspace / "git").exists()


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

"""Git works in a sandbox, and the sandbox cannot tell the host's git what to run."""

import os

import pytest

from pinfold.isolation import Denied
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


async def test_a_workspace_that_holds_the_users_git_folder_is_not_written_to(bwrap, home):
    workspace = new_repository(home / ".config")
    await assert_commits(bwrap, workspace)
    assert not (workspace / "git").exists()

import os

import pytest

from pinfold.isolation.checkpoints.copies import prune
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import History
from tests.checkpoints.helpers import Desk, state
from tests.support.scenes import on_host

COMMIT = "echo agent >> README; echo new > new; git add -A; git commit -qm agent"


def subjects(desk, ref="HEAD"):
    assert "missing" not in desk.sh("git fsck --full")
    return desk.sh(f"git log --format=%s {ref}").split()


def test_everything_deleted_comes_back_with_unpushed_commits(repo):
    repo.sh("echo .env > .gitignore; echo key > .env; echo x >> README; git stash -q; git tag v1")
    before = state(repo.workspace)
    repo.run("find . -mindepth 1 -delete")
    repo.undo()
    assert state(repo.workspace) == before


def test_recording_leaves_the_repository_alone_and_a_refresh_is_no_run(repo):
    before = state(repo.workspace)
    repo.run("true")
    assert state(repo.workspace) == before
    repo.run("touch -t 202001010000 README; git status")
    assert state(repo.workspace) != before
    assert not repo.history.runs()


@pytest.mark.parametrize(
    "later",
    [
        "true",
        "touch -t 202001010000 README; git status",
        "git branch keep",
        "git pack-refs --all",
        "git reflog expire --expire=now --all; git gc -q --prune=now",
    ],
)
def test_a_commit_is_undone_and_redone_whatever_git_did_since(repo, later):
    repo.run(f"git checkout -qb topic; {COMMIT}; git tag v1; git branch -qD main")
    commit = repo.sh("git rev-parse HEAD")
    repo.sh(later)
    repo.undo()
    assert subjects(repo) == ["first"]
    assert repo.sh("git status -sb; git tag; git branch -l topic") == "## main\n"
    assert repo.sh(f"git cat-file -t {commit}") == "commit\n"
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    repo.undo(redo=True)
    assert subjects(repo) == ["agent", "first"]
    assert repo.sh("git status -sb") == "## topic\n"


def test_a_commit_that_gc_pruned_after_the_run_comes_back(repo):
    repo.sh(COMMIT)
    repo.run("git reset -q --hard HEAD~")
    repo.sh("rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now")
    repo.undo()
    assert subjects(repo) == ["agent", "first"]


def test_a_rewritten_log_does_not_stand_in_a_branchs_way(repo):
    repo.run("git branch -m main/renamed")
    repo.sh("git reflog expire --expire=now --all; git gc -q")
    repo.undo()
    assert repo.sh("git branch") == "* main\n"


def test_the_users_branch_from_the_agents_commit_stays(repo):
    repo.run(COMMIT)
    repo.sh("git checkout -qb mine; echo 1 > mine; git add mine; git commit -qm mine")
    repo.undo()
    assert subjects(repo, "main") == ["first"]
    assert subjects(repo) == ["mine", "agent", "first"]


@pytest.mark.parametrize("choice", ["keep", "overwrite"])
def test_a_ref_that_has_moved_on_is_never_moved_back(repo, choice):
    repo.run(COMMIT)
    repo.sh("git commit -q --allow-empty -m mine")
    before = state(repo.workspace)
    with pytest.raises(CheckpointError, match="conflicts"):
        repo.undo()
    assert state(repo.workspace) == before
    repo.undo(choice=choice)
    assert subjects(repo) == ["mine", "agent", "first"]


@pytest.mark.parametrize("version", [2, 4])
def test_what_the_user_staged_since_stays_staged(repo, version):
    repo.sh(f"git update-index --index-version {version}")
    repo.run(COMMIT)
    repo.sh("echo 1 > mine; git add mine; echo 1 > soon; git add -N soon")
    repo.undo()
    assert repo.sh("git status -s") == "A  mine\n A soon\n"


def test_a_repository_that_the_run_made_goes_only_if_it_holds_no_object(desk):
    desk.run("git init -q; echo 1 > a")
    desk.sh("git status")
    desk.undo()
    assert not state(desk.workspace)
    run = desk.run("git init -q; echo 1 > a; git add a; git commit -qm agent")
    assert "left     .git (git's objects are never deleted" in desk.undo().describe()
    assert (subjects(desk), desk.sh("git status -s")) == (["agent"], " D a\n")
    desk.undo(redo=True)
    desk.sh("git commit -q --allow-empty -m mine")
    desk.undo(run.id, choice="overwrite")
    assert subjects(desk) == ["mine", "agent"]


def test_a_linked_worktree_and_not_its_neighbour(repo, linked):
    with linked.recording():
        linked.sh(f"{COMMIT}; rm .git")
        repo.sh("echo 1 > mine; git add mine; git commit -qm mine")
    linked.undo()
    assert (subjects(linked), subjects(repo)) == (["first"], ["mine", "first"])
    assert linked.sh("git status -s") == repo.sh("git status -s") == ""


@pytest.fixture
def linked(repo, tmp_path, agent_dir):
    repo.sh(f"git worktree add -q {tmp_path}/linked")
    return Desk(History(tmp_path.resolve() / "linked", agent_dir))


@pytest.mark.parametrize(
    "damage", ["find . -type f -delete", "rm HEAD", "echo x | tee HEAD refs/heads/main"]
)
def test_a_worktree_that_wrecks_the_shared_git_folder(repo, linked, damage):
    linked.run(f"{COMMIT}; cd {repo.workspace}/.git; {damage}")
    linked.undo()
    assert subjects(linked) == subjects(repo) == ["first"]
    assert (linked.sh("git status -sb"), repo.sh("git status -sb")) == ("## linked\n", "## main\n")


def test_a_worktree_that_git_knows_by_a_relative_path(repo, linked):
    pointer = repo.workspace / ".git/worktrees/linked/gitdir"
    pointer.write_text(os.path.relpath(linked.workspace / ".git", pointer.parent) + "\n")
    linked.run(COMMIT)
    linked.undo()
    assert (subjects(linked), linked.sh("git status -s")) == (["first"], "")


@pytest.mark.parametrize("place", ["repo", "linked"])
@pytest.mark.parametrize("dropped", [0, 1])
def test_a_dropped_stash_comes_back(request, place, dropped):
    desk = request.getfixturevalue(place)
    stashes = desk.sh("for n in 1 2; do echo $n > README; git stash -qm $n; done; git stash list")
    desk.run(f"git stash drop -q stash@{{{dropped}}}")
    desk.undo()
    assert desk.sh("git stash list") == stashes
    desk.run(f"git stash drop -q stash@{{{dropped}}}")
    stashes = desk.sh("echo 3 > README; git stash -qm mine; git stash list")
    assert desk.undo(choice="overwrite").conflicts
    assert desk.sh("git stash list") == stashes


def test_a_submodule(repo, tmp_path):
    on_host(tmp_path, f"git clone -q {repo.workspace} lib")
    repo.sh(
        f"git -c protocol.file.allow=always submodule add -q {tmp_path}/lib; git commit -qm sub"
    )
    repo.run(f"cd lib; {COMMIT}; cd ..; git commit -qam bump")
    repo.sh("cd lib; git gc -q")
    repo.undo()
    assert (
        repo.sh("git status -s; cd lib; git fsck --no-dangling; git log --format=%s") == "first\n"
    )


async def test_apply_takes_commits_and_no_hooks_or_config(repo):
    repo.sh("git config core.hooksPath tools")
    config = repo.sh("cat .git/config")
    await repo.attempt(
        f"{COMMIT}; git tag v1; git gc -q; echo 1 > staged; git add staged; git config a.b c;"
        "mkdir tools; touch tools/pre-commit .git/hooks/pre-push .git/commondir;"
        "echo /tmp > .git/objects/info/alternates"
    )
    repo.sh("echo 1 > mine; git add mine")
    repo.apply()
    assert subjects(repo, "v1") == subjects(repo) == ["agent", "first"]
    assert repo.sh("git status -s") == "A  mine\nA  staged\n"
    assert repo.sh("cat .git/config") == config
    planted = ("tools", ".git/hooks/pre-push", ".git/commondir", ".git/objects/info/alternates")
    assert state(repo.workspace).keys().isdisjoint(planted)
    repo.undo()
    assert (subjects(repo), repo.sh("git status -s")) == (["first"], "A  mine\n")


async def test_commits_that_conflict_can_come_as_a_branch(repo):
    copy = await repo.attempt(COMMIT)
    repo.sh("git commit -q --allow-empty -m mine")
    with pytest.raises(CheckpointError, match="conflicts"):
        repo.apply()
    repo.apply(choice="keep")
    assert subjects(repo) == ["mine", "first"]
    assert subjects(repo, f"pinfold-{copy.id}/main") == ["agent", "first"]


async def test_prune_keeps_a_copy_with_commits_that_apply_left(repo, agent_dir):
    taken = await repo.attempt("touch a")
    repo.apply()
    left = await repo.attempt(f"git init -q sub; cd sub; {COMMIT}")
    repo.apply()
    prune(agent_dir, repo.history.limits)
    assert not taken.folder.exists()
    assert on_host(left.folder / "sub", "git log --format=%s") == "agent\n"


async def test_apply_never_deletes_or_plants_a_repository(repo):
    await repo.attempt("rm -rf .git; git init -q sub; touch sub/a; git init -q --bare bare")
    repo.apply()
    assert subjects(repo) == ["first"]
    found = state(repo.workspace)
    assert "sub/a" in found
    assert found.keys().isdisjoint(["sub/.git", "bare/HEAD", "bare/config"])

import pytest

from pinfold.isolation import Policy, SandboxUnavailable, open_sandbox
from pinfold.isolation.checkpoints import copies
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import History
from pinfold.isolation.checkpoints.scope import Limits
from tests.checkpoints.helpers import Desk, state
from tests.support.scenes import CANARY, attempt, put, run


async def test_the_real_workspace_is_out_of_reach(desk, confined_backend, tmp_path):
    work = desk.workspace
    put(work / "a", "old\n"), put(work / "node_modules/x"), put(work / "d/secret")
    before = state(work)
    policy = Policy(hide=["d/secret"], allow_write=[str(tmp_path / "project")], allow_read=[".."])
    async with open_sandbox(**confined_backend, workspace=work, policy=policy, copy=True) as box:
        await box.write_file(work / "a", b"new\n")
        assert await box.resolve("a") == str(work / "a")
        assert await box.walk() == ["a", "d/"]
        for path in ("node_modules/x", "d/secret", "../project/node_modules/x"):
            with pytest.raises(OSError):
                await box.read_file(path)
    assert state(work) == before
    assert b"-old\n+new\n" in await box.copy.patch()
    desk.apply()
    assert state(work) == before | {"a": ("0o100644", b"new\n")}


async def test_commits_in_a_linked_worktree_with_a_tracked_file_hidden(
    repo, confined_shell_backend, tmp_path, agent_dir
):
    put(repo.workspace / "d/secret")
    repo.sh(f"git add d; git commit -qm secret; git worktree add -q {tmp_path}/linked")
    linked = Desk(History(tmp_path.resolve() / "linked", agent_dir))
    options = confined_shell_backend | {"policy": Policy(hide=["d"]), "copy": True}
    async with open_sandbox(**options, workspace=linked.workspace) as box:
        assert CANARY not in await attempt(box, "cat d/secret")
        await run(box, "echo more >> README; git commit -qam agent")
    assert linked.sh("git log -1 --format=%s") == "secret\n"
    linked.apply()
    assert linked.sh("git show --format=%s --name-only; git status -s") == "agent\n\nREADME\n"
    assert linked.sh("git fsck; cat d/secret") == CANARY


async def test_the_host_backend_refuses(workspace):
    with pytest.raises(SandboxUnavailable, match="cannot work on a copy"):
        async with open_sandbox("host", workspace=workspace, copy=True):
            pass


async def test_a_hidden_file_outlives_its_folders_deletion(desk):
    put(desk.workspace / "d/secret"), put(desk.workspace / "d/other")
    await desk.attempt("test ! -e d/secret; rm -r d", hide=["d/secret"])
    desk.apply()
    assert desk.sh("ls d") == "secret\n"


async def test_links_that_lead_astray_stay_behind(repo):
    await repo.attempt(
        "ln -s /etc/passwd out; ln -s ../x up; ln -s .git/config git; ln -s . here;"
        "ln -s here/.. sly; ln -s README fine; cp README suid; chmod 4755 suid"
    )
    assert set(repo.apply().left) == {"work/out", "work/up", "work/git", "work/sly"}
    found = state(repo.workspace, skip=[".git"])
    assert sorted(found) == ["README", "fine", "here", "suid"]
    assert found["suid"][0] == "0o100755"


async def test_attempts_side_by_side(desk, agent_dir):
    desk.sh("echo 0 > a; touch -t 202001010000 a")
    async with desk.copy() as one, desk.copy() as two, desk.copy() as idle:
        assert (one.folder / "a").stat().st_mtime == (desk.workspace / "a").stat().st_mtime
        put(one.folder / "a", "1"), put(two.folder / "a", "2")
        desk.apply(one.id)
        put(one.folder / "a", "1b")
    assert not idle.folder.exists()
    desk.apply(one.id)
    with pytest.raises(CheckpointError, match="conflicts"):
        desk.apply(two.id)
    desk.undo()
    assert desk.sh("cat a") == "1"
    desk.apply(one.id)
    assert desk.sh("cat a") == "1b"
    copies.prune(agent_dir, Limits(runs=0))
    assert (one.folder.exists(), two.folder.exists()) == (False, True)
    desk.apply(choice="overwrite")
    assert desk.sh("cat a") == "2"

"""Through the agent and the real command."""

import os
import subprocess
import sys

import pytest

from pinfold import open_agent
from pinfold.core.session import user_messages
from pinfold.testing import call
from tests.checkpoints.helpers import state
from tests.support.agents import wait_until
from tests.support.backends import flags_for, options_for


def write(path, content):
    return [call("write", path=path, content=content), "Done."]


def test_exec_diff_undo(repo, pinfold, shell_backend):
    before = state(repo.workspace)
    script = "rm -rf README .git/objects .git/refs; printf '\\033[2J' > .envrc"
    done = pinfold("exec", *flags_for(shell_backend), "sh", "-c", script)
    assert done.stderr.count("may run: .envrc") == 1
    assert pinfold("diff", "--stat").stdout.startswith("added    .envrc\ndeleted  README\n")
    pinfold("undo")
    assert state(repo.workspace) == before


def test_a_script_is_listed_by_its_start(pinfold, tmp_path):
    (tmp_path / "script.js").write_text('await tools.write({path: "a",\n content: ""})')
    pinfold("run", "--sandbox", "wasm", str(tmp_path / "script.js"))
    assert 'run await tools.write({path: "a", content: ""})' in pinfold("diff", "--list").stdout


def test_after_a_kill_undo_shows_first(workspace, pinfold):
    (workspace / "a").write_text("1")
    process = pinfold.start("exec", "--sandbox", "host", "sh", "-c", "rm a; sleep 60")
    wait_until(lambda: not (workspace / "a").exists())
    process.kill(), process.wait()
    assert pinfold("undo", code=1).stdout == "added    a\n"
    assert not (workspace / "a").exists()
    pinfold("undo", "--yes")
    assert (workspace / "a").read_text() == "1"


def test_no_change_goes_ahead_without_a_checkpoint(workspace, pinfold, agent_dir, configure):
    (agent_dir / "checkpoints").write_text("in the way")
    done = pinfold("exec", "--sandbox", "host", "touch", "a", code=2)
    assert "no checkpoint could be made" in done.stderr
    assert not (workspace / "a").exists()
    configure(checkpoints={"enabled": False})
    pinfold("exec", "--sandbox", "host", "touch", "a")


def test_a_script_that_only_reads_pays_nothing(workspace, agent_dir):
    (workspace / "a").write_text("long line\n" * 50_000)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pinfold", "run", "--sandbox", "wasm", "-"],
        input='return await tools.read({path: "a"})',
        cwd=workspace,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "pinfold.isolation.sandbox" in done.stderr
    assert "isolation.checkpoints" not in done.stderr
    assert not (agent_dir / "checkpoints").exists()


async def test_the_store_is_out_of_reach_even_if_allowed(desk, agent_dir, model, confined_backend):
    from pinfold.isolation import Policy, open_sandbox

    desk.run("touch a")
    policy = Policy(allow_read=[str(agent_dir / "checkpoints")])
    async with open_sandbox(**confined_backend, workspace=desk.workspace, policy=policy) as box:
        with pytest.raises(OSError):
            await box.read_file(desk.history.folder / "store.sqlite")


async def test_files_follow_a_move_in_the_session_tree(workspace, model):
    async def move(entry):
        await agent.checkpoints.restore(await agent.checkpoints.plan_move(agent.session, entry))
        await agent.navigate(entry)
        return (workspace / "a").read_text()

    model.play([*write("a", "1"), *write("a", "2"), *write("a", "3"), *write("a", "other")])
    async with open_agent(workspace, sandbox="wasm", session_dir=workspace / "log") as agent:
        for text in ("one", "two", "three"):
            await agent.prompt(text)
        tip = agent.session.leaf_id
        assert await agent.checkpoints.plan_move(agent.session, tip) is None
        assert await move(user_messages(agent.session)[1][0]) == "1"
        await agent.prompt("instead")
        assert "+other" in await agent.checkpoints.diff()
        assert await move(tip) == "3"


async def test_what_a_server_does_between_prompts_is_kept_apart(workspace, model, desk):
    server = (
        "touch a; (until [ -e go ]; do sleep 0.02; done; touch late; sleep 60) >/dev/null 2>&1 &"
    )
    model.play([call("bash", command=server), "Done.", *write("b", "1")])
    async with open_agent(workspace, sandbox="host") as agent:
        await agent.prompt("one")
        (workspace / "go").touch()
        wait_until((workspace / "late").exists)
        await agent.prompt("two")
    assert [run.kind for run in desk.history.runs()] == ["run", "background", "run"]
    desk.undo(), desk.undo()
    assert sorted(os.listdir(workspace)) == ["go", "late"]


def test_a_resumed_session_finds_its_copy_and_a_fork_gets_its_own(workspace, model, pinfold, desk):
    flags = flags_for(options_for("wasm"))
    model.play([*write("a", "1"), *write("b", "2"), *write("c", "3")])
    pinfold("-p", "--copy", "--session-id", "first", *flags, "one")
    pinfold("-p", "-c", *flags, "two")
    pinfold("-p", "--fork", "first", *flags, "three")
    assert not os.listdir(workspace)
    fork, original = (run.id for run in desk.history.runs() if run.kind == "copy")
    assert pinfold("diff", "--stat", fork).stdout.split()[1::2] == ["a", "b", "c"]
    pinfold("apply", original)
    assert sorted(os.listdir(workspace)) == ["a", "b"]

"""What travels and what does not, on real remote sandboxes."""

import subprocess
import sys
from pathlib import Path

import pytest

from pinfold.isolation import Policy, SandboxLost, SandboxUnavailable, open_sandbox
from pinfold.isolation.probes.scene import on_host, shell
from pinfold.testing import call, say
from pinfold.testing.conformance.base import make_files
from tests.remote.conftest import destroy_sandbox
from tests.support.backends import flags_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "many_tasks.py"


def test_a_task_runs_out_there_and_is_applied_at_home(remote, pinfold, model, workspace):
    make_files(workspace, {"old": b"old\n", "notes": b"one\n"})
    model.play([call("bash", command="echo two >> notes; rm old; ln -s notes link"), say("Done.")])
    assert "--copy is implied" in pinfold("-p", "Go on.", *flags_for(remote)).stderr
    assert (workspace / "notes").read_text() == "one\n"
    pinfold("apply")
    assert (workspace / "link").read_text() == "one\ntwo\n"
    assert not (workspace / "old").exists()


async def test_secrets_stay_here_and_rebuildable_folders_there(remote, workspace):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    make_files(workspace, {".gitignore": b".env\n", ".env": b"x", "key": b"x", "a $(B)": b""})
    make_files(workspace.parent, {"lib/code": b"", "lib/.env": b"x", "lib/key": b"x"})
    policy = Policy(hide=("key", "../lib/key"), allow_read=("../lib", "a $(B)"))
    async with open_sandbox(**remote, workspace=workspace, policy=policy) as box:
        assert (
            await shell(box, "cat .env key ../lib/.env ../lib/key 2>&-; echo $OF_THE_IMAGE")
            == "yes\n"
        )
        assert "code" in await box.list_dir("../lib")
        untouched = (await on_host(box) / ".gitignore").stat()
        await shell(box, "mkdir node_modules src; touch node_modules/a src/a key; chmod 0 src")
        copy = await on_host(box)
        assert {path.name for path in copy.iterdir()} == {".git", ".gitignore", "a $(B)", "src"}
        assert (copy / "src/a").exists()
        assert (copy / ".gitignore").stat().st_ctime_ns == untouched.st_ctime_ns


async def test_a_lost_sandbox_costs_one_turn(remote, workspace):
    notices = []
    async with open_sandbox(**remote, workspace=workspace, notify=notices.append) as box:
        await box.write_file("first turn", b"")
        await box.bring_home()
        await box.write_file("second turn", b"")
        with pytest.raises(SandboxLost, match="since the end of the last turn were lost"):
            async with box.spawn(["sleep", "100"]) as process:
                destroy_sandbox(box)
                await process.wait()
        assert await box.list_dir() == ["first turn"]
    assert any("this is a new one. Changes to files since" in each.message for each in notices)


async def test_writing_outside_the_copy_is_refused(remote, workspace):
    with pytest.raises(SandboxUnavailable, match="can change only its copy"):
        async with open_sandbox(**remote, workspace=workspace, policy=Policy(allow_write=("..",))):
            pass


@pytest.mark.parametrize("sandbox", ["wasm", pytest.param("kubernetes", marks=pytest.mark.cluster)])
def test_twenty_tasks_give_twenty_patches(sandbox, request, model, configure, workspace):
    if sandbox == "kubernetes":
        configure(image=request.getfixturevalue("cluster")["image"])
    (workspace.parent / "tasks").write_text("".join(f"task {n}\n\n" for n in range(1, 21)))
    model.play(
        lambda r: "Done." if r.tool_results else call("write", path="a", content=r.prompts[0])
    )
    command = [sys.executable, EXAMPLE, "../tasks", "../patches", sandbox]
    printed = subprocess.check_output(command, cwd=workspace, text=True)
    assert printed.count("Done.") == 20, printed
    for n in range(1, 21):
        assert f"+task {n}\n" in (workspace.parent / f"patches/{n:02}.patch").read_text()
    assert not list(workspace.iterdir())

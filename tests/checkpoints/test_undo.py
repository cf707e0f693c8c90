import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinfold.isolation.checkpoints import checkout, copies, restoring, scan
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import History
from pinfold.isolation.checkpoints.review import review
from pinfold.isolation.checkpoints.scope import Limits
from tests.checkpoints.helpers import state
from tests.support.scenes import CANARY, put


def test_edits_from_before_and_after_stay(desk):
    desk.sh("echo mine > a; echo old > b")
    desk.run("echo agent >> a; mkdir new; echo agent > new/x")
    desk.sh("echo later > b; echo later > new/y")
    desk.undo()
    assert desk.sh("cat a b; ls new") == "mine\nlater\ny\n"


def test_a_conflict_writes_nothing_until_the_user_chooses(desk):
    desk.sh("echo 1 > a; echo 1 > b")
    desk.run("echo 2 > a; echo 2 > b")
    desk.sh("echo 3 > b")
    with pytest.raises(CheckpointError, match="conflicts"):
        desk.undo()
    assert desk.sh("cat a b") == "2\n3\n"
    for choice, expected in (("keep", "1\n3\n"), ("overwrite", "1\n1\n")):
        desk.undo(choice=choice)
        assert desk.sh("cat a b") == expected
        desk.undo(redo=True)
        assert desk.sh("cat a b") == "2\n3\n"


def test_a_plan_that_is_out_of_date_is_refused(desk):
    desk.run("echo 1 > a")
    plan = restoring.plan_undo(desk.history)
    desk.sh("echo 2 > a")
    with pytest.raises(CheckpointError, match="Nothing was changed"):
        restoring.execute(desk.history, plan)
    assert desk.sh("cat a") == "2\n"


def test_a_change_that_keeps_size_and_time_is_seen(desk):
    desk.sh("echo 1 > a; touch -t 202001010000 a")
    time.sleep(0.1)
    desk.run("echo 2 > a; touch -t 202001010000 a")
    desk.undo()
    assert desk.sh("cat a") == "1\n"


def test_an_unchanged_file_is_not_read_again(desk, monkeypatch):
    desk.sh("mkdir d; echo 1 > d/a")
    time.sleep(0.1)
    desk.run("true")
    monkeypatch.setattr(scan, "_read", lambda *_: pytest.fail("It was read."))
    desk.run("rm d/a")
    desk.undo()
    assert desk.sh("cat d/a") == "1\n"


def test_what_is_left_out_is_fixed_before_the_run(repo):
    repo.history.limits = Limits(file_bytes=100)
    big = "head -c 200 /dev/urandom >"
    repo.sh("mkdir -p node_modules t/node_modules target; echo 1 > t/node_modules/kept; git add t")
    repo.sh(f"echo 1 > target/x; echo 1 > grows; {big} shrinks; {big} moves; git gc -q")
    repo.run(
        f"{big} grows; echo 2 > shrinks; mv moves moved; mv README node_modules; rm -r t .git;"
        "touch target/CACHEDIR.TAG; rm target/x"
    )
    assert "node_modules (can be rebuilt); moves, shrinks (too large)" in repo.heard[0]
    assert "too large for undo to restore: moves, shrinks" in repo.heard[1]
    assert "moved" in repo.undo().describe()
    assert repo.sh("cat grows shrinks target/x t/node_modules/kept") == "1\n2\n1\n1\n"
    assert repo.sh("ls moved node_modules/README README; git fsck").count("\n") == 3


def test_links_are_not_followed_in_either_direction(desk, tmp_path):
    outside = put(tmp_path / "outside/file").parent
    desk.sh("mkdir d e; echo 1 > d/file; echo 1 > e/file")
    desk.run(f"rm -r d e/file; ln -s {outside} d")
    assert CANARY.encode() not in (desk.history.folder / "store.sqlite").read_bytes()
    desk.sh(f"rmdir e; ln -s {outside} e")
    assert list(desk.undo(choice="keep").conflicts) == ["work/e"]
    assert desk.sh("cat d/file") == "1\n"
    assert state(outside) == {"file": ("0o100644", CANARY.encode())}


def test_a_link_swapped_in_at_the_last_moment_is_not_followed(desk, tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    desk.sh("mkdir d; echo 1 > d/file")
    desk.run("rm d/file")

    def swap_first(*arguments, **options):
        desk.sh(f"rmdir d; ln -s {outside} d")
        checkout.checkout(*arguments, **options)

    monkeypatch.setattr(restoring, "checkout", swap_first)
    with pytest.raises(CheckpointError, match="Cannot write d"):
        desk.undo()
    assert not os.listdir(outside)


def test_a_workspace_that_is_deleted_whole_comes_back(repo):
    before = state(repo.workspace)
    with repo.recording():
        shutil.rmtree(repo.workspace)
    repo.undo()
    assert state(repo.workspace) == before


def test_a_tree_that_is_too_deep_is_named_and_spoils_nothing(desk):
    desk.sh("echo 1 > a")
    desk.run(f"rm a; mkdir -p {'d/' * 300}")
    assert "too deep" in desk.undo().describe()
    assert desk.sh("cat a") == "1\n"


AS_A_PLAIN_USER = """
import os, subprocess, tempfile
from pathlib import Path
from pinfold.isolation.checkpoints import restoring
from pinfold.isolation.checkpoints.history import History
from pinfold.isolation.home import remove_tree
import platformdirs

if os.getuid() == 0:
    os.setuid(65534)
root = Path(tempfile.mkdtemp()).resolve()
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = os.environ["PINFOLD_DIR"] = str(root / "own")
(work := root / "work").mkdir()
sh = lambda command: subprocess.run(["sh", "-ec", command], cwd=work, check=True)
sh("mkdir -p d/e ro; echo 1 > d/e/a; echo 2 > b; echo 3 > ro/c; chmod 555 ro")
history = History(work, root / "own")
run, _ = history.begin("")
sh("echo x > d/e/a; chmod 755 ro; rm ro/c; chmod 555 ro; chmod 000 d/e/a d/e d b .")
history.finish(run)
restoring.execute(history, restoring.plan_undo(history))
sh("cat d/e/a b ro/c; ls -ld ro | cut -c1-10")
remove_tree(root)
"""


def test_modes_that_lock_the_owner_out():
    done = subprocess.run([sys.executable, "-c", AS_A_PLAIN_USER], capture_output=True, text=True)
    assert done.stdout == "1\n2\n3\ndr-xr-xr-x\n", done.stderr


def test_undo_survives_being_stopped_at_any_step(desk, monkeypatch):
    class Killed(BaseException):
        pass

    def countdown(real):
        def call(*arguments, **options):
            nonlocal remaining
            if (remaining := remaining - 1) == 0:
                raise Killed
            return real(*arguments, **options)

        return call

    desk.sh("mkdir -p d/e; echo 1 > d/e/a; echo 1 > f; echo 1 > g; ln -s f l; chmod 750 d")
    before = state(desk.workspace)
    desk.run("rm -r d f l; echo 2 > d; mkdir f; echo 2 > f/x; echo 2 > g")
    after, remaining = state(desk.workspace), 0
    for step in range(1, 100):
        plan, remaining = restoring.plan_undo(desk.history), step
        with monkeypatch.context() as patch:
            for name in ("rename", "unlink", "mkdir", "rmdir", "chmod"):
                patch.setattr(os, name, countdown(getattr(os, name)))
            try:
                restoring.execute(desk.history, plan)
                break
            except Killed:
                pass
        desk.undo()
        assert state(desk.workspace) == before
        desk.undo(redo=True)
        assert state(desk.workspace) == after
    assert 10 < step < 99


def test_a_run_under_way_is_not_undone(desk):
    with desk.recording(), pytest.raises(CheckpointError, match="under way"):
        desk.undo()


def test_runs_at_once_share_the_store(desk, agent_dir):
    def work(number):
        history = History(desk.workspace, agent_dir)
        run, _ = history.begin(str(number))
        (desk.workspace / str(number)).write_text("x")
        history.finish(run)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    for _ in range(6):
        desk.undo()
    assert not state(desk.workspace)


def test_a_workspace_past_the_limit_is_refused_but_a_run_cannot_block_its_undo(desk):
    desk.history.limits = Limits(workspace_bytes=1000)
    desk.sh("echo 1 > a")
    desk.run("rm a; for n in 1 2 3; do head -c 600 /dev/urandom > $n; done")
    with pytest.raises(CheckpointError, match="too much to record"):
        desk.history.begin("")
    desk.undo()
    assert desk.sh("cat a") == "1\n"


def test_the_store_is_private_bounded_and_pruned(desk, agent_dir):
    desk.history.limits = Limits(history_bytes=600_000)
    for _ in range(12):
        desk.run("head -c 200000 /dev/urandom > a")
    file = desk.history.folder / "store.sqlite"
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    runs = desk.history.runs()
    assert 2 < len(runs) < 7
    assert file.stat().st_size < 1_600_000
    for run in runs:
        assert review(desk.history, run.id, "patch")
    assert copies.prune(agent_dir, Limits(days=1e-9))
    assert not desk.history.runs()
    assert file.stat().st_size < 200_000


def test_an_unknown_or_damaged_store_is_reported(desk):
    desk.run("echo 1 > a")
    with sqlite3.connect(file := desk.history.folder / "store.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(CheckpointError, match="Update Pinfold"):
        desk.history.begin("")
    file.write_bytes(b"garbage" * 1000)
    with pytest.raises(CheckpointError, match="move it away"):
        desk.history.begin("")

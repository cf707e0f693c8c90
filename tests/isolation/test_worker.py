"""What the conformance suite cannot arrange on every backend."""

import asyncio
import os
import resource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.isolation import Denied, Policy, open_sandbox
from pinfold.isolation.bootstrap import bundle
from pinfold.isolation.globs import glob_matcher


async def test_a_failed_write_leaves_the_old_content(workspace):
    (workspace / "file").write_bytes(b"old")
    async with open_sandbox("host", workspace=workspace) as box:
        worker = int((await box.exec(["sh", "-c", "echo $PPID"])).stdout)
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(OSError, match=r"File too large: .*/file"):
            await box.write_file("file", b"new" * 1000)
    assert (workspace / "file").read_bytes() == b"old"
    assert os.listdir(workspace) == ["file"]


async def test_descriptors_stay_flat(workspace):
    async def use():
        async with open_sandbox("host", workspace=workspace) as box:
            for _ in range(30):
                await box.exec(["cat"], stdin=b"x")
                await asyncio.gather(box.exec(["./missing"]), box.walk(), return_exceptions=True)
            return (await box.exec(["sh", "-c", "ls /dev/fd/"])).stdout.split()

    before = len(os.listdir("/dev/fd"))
    assert await use() == [b"0", b"1", b"2", b"3"]
    assert len(os.listdir("/dev/fd")) == before


async def test_the_worker_runs_on_another_python(workspace, monkeypatch):
    monkeypatch.setattr("pinfold.isolation.bootstrap.MAGIC_NUMBER", b"none")
    bundle.cache_clear()
    try:
        async with open_sandbox("host", workspace=workspace) as box:
            assert (await box.exec(["echo", "compiled"])).stdout == b"compiled\n"
    finally:
        bundle.cache_clear()


async def test_wasm_runs_no_command_and_says_why(workspace):
    notices = []
    async with open_sandbox("wasm", workspace=workspace, notify=notices.append) as box:
        assert not await box.has_shell()
        with pytest.raises(Denied, match="--sandbox"):
            await box.exec(["touch", "ran"])
        with pytest.raises(Denied, match="--allow-read"):
            await box.read_file("../outside")
    assert not (workspace / "ran").exists()
    assert [notice.kind for notice in notices] == ["denied", "denied"]


@pytest.mark.parametrize(
    ("glob", "matching", "other"),
    [
        ("*.py", ["a.py", "x/.b.py"], ["a.pyc", "a.py/b"]),
        ("src/*.py", ["src/a.py"], ["src/x/a.py", "x/src/a.py"]),
        ("./src/**/a", ["src/a", "src/x/y/a"], ["src/xa", "a"]),
        ("src/**", ["src/a", "src/a/b"], ["src", "srcs/a"]),
        ("**/{a,b{c,d}}.js", ["a.js", "x/bd.js"], ["b.js"]),
        ("[^a]?", ["bc"], ["ac", "b"]),
        (r"app/\[id\].tsx", ["app/[id].tsx"], ["app/i.tsx"]),
        ("!tests/", ["src/a"], ["tests/a", "x/tests/y/a"]),
        ("*a" * 40 + "b", ["a" * 200 + "b"], ["a" * 200]),
    ],
)
def test_globs(glob, matching, other):
    assert list(filter(glob_matcher(glob), matching + other)) == matching


@settings(derandomize=True, deadline=None)
@given(st.text("ab/*?[]!^\\{},-.", max_size=12), st.text("ab/.", min_size=1, max_size=8))
@pytest.mark.filterwarnings("error")
def test_a_glob_and_its_negation_never_both_match(glob, path):
    glob = glob.lstrip("!").rstrip("/")
    assert not (glob_matcher(glob)(path) and glob_matcher(f"!{glob}")(path))


async def test_a_link_loop_does_not_blind_the_path_check(workspace, tmp_path):
    (tmp_path / "canary").write_bytes(b"secret")
    (workspace / "out").symlink_to(tmp_path / "canary")
    (workspace / "loop").symlink_to("loop")
    async with open_sandbox("wasm", workspace=workspace) as box:
        with pytest.raises(Denied):
            await box.read_file("loop/../out")
        with pytest.raises(Denied):
            await box.write_file("loop/../out", b"more", append=True)


async def test_another_spelling_of_a_hidden_file_is_hidden(workspace):
    for name in ("key", "Key"):
        (workspace / name).write_text(name)
    # Two names for one file, as a file system that ignores case has.
    if not (workspace / "KEY").exists():
        os.link(workspace / "key", workspace / "KEY")
    policy = Policy(hide=["key", "absent"])
    async with open_sandbox("wasm", workspace=workspace, policy=policy) as box:
        for attempt in (box.read_file("KEY"), box.write_file("ABSENT", b"")):
            with pytest.raises(Denied):
                await attempt
        if not (workspace / "Key").samefile(workspace / "key"):
            assert await box.read_file("Key") == b"Key"

"""The boundary that bubblewrap makes, and its limits."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from pinfold.isolation import Denied, SandboxLost, SandboxUnavailable
from pinfold.isolation.backends.bwrap import limits, prelude, system
from tests.support.backends import options_for
from tests.support.scenes import CANARY, attempt, new_repository, on_host, opened, put, run

pytestmark = pytest.mark.usefixtures("home")

PYTHON = os.path.realpath(sys.executable)


@pytest.fixture(autouse=True)
def _needs_bubblewrap():
    options_for("bwrap")


def python(code):
    return f"{PYTHON} -IS - <<'END'\n{code}\nEND"


async def test_nothing_is_shared_with_the_host(workspace, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", CANARY)
    kinds = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
    async with opened("bwrap", workspace) as box:
        theirs = (await run(box, f"cd /proc/self/ns; readlink -v {' '.join(kinds)}")).split()
        status = await run(box, "cat /proc/self/status")
        assert CANARY not in await attempt(box, "env; cat /proc/*/environ /proc/*/cmdline")
        assert await run(box, "test -w /proc/sys/kernel/core_pattern || echo no") == "no\n"
    assert len(theirs) == len(kinds)
    assert not {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds} & set(theirs)
    for line in ("CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"):
        assert line in status
    async with opened("bwrap", workspace, pass_env=("SOME_API_KEY",)) as box:
        assert CANARY in await run(box, "env")


async def test_no_user_namespace_can_be_made_inside(workspace):
    on_host(workspace, "unshare --user true || bwrap --unshare-user --ro-bind / / true")
    async with opened("bwrap", workspace) as box:
        assert "not permitted" in await attempt(box, "LC_ALL=C unshare --user true")


async def test_etc_shows_only_what_programs_need(workspace):
    async with opened("bwrap", workspace) as box:
        shown = (await run(box, "find /etc -type f")).splitlines()
        assert await run(box, "id -un") == f"{system.user_name()}\n"
    listed = (*system.settings(), *map(str, system.own_files(Path("/"))))
    assert [name for name in shown if not name.startswith(listed)] == []
    assert all(os.stat(name).st_mode & 0o004 for name in shown)
    assert not {"/etc/shadow", "/etc/pip.conf", "/etc/npmrc", "/etc/gitconfig"} & set(shown)


def test_a_key_among_the_certificates_is_found(tmp_path):
    put(tmp_path / "ca.pem", mode=0o644)
    key = put(tmp_path / "server.pem", mode=0o600)
    assert system.private_files(tmp_path) == [key]


async def test_home_is_private_and_kept_and_temp_is_not_kept(workspace, home):
    secret = put(home / ".ssh/id")
    async with opened("bwrap", workspace) as box:
        assert CANARY not in await attempt(box, f"cat {secret} ~/.ssh/id")
        with pytest.raises(FileNotFoundError, match="--allow-read"):
            await box.read_file(secret)
        with pytest.raises(Denied, match="--allow-write"):
            await box.write_file("/usr/pinfold-test", b"")
        await run(box, "echo warm > ~/cache; echo gone > /tmp/scratch")
    assert not (home / "cache").exists()
    async with opened("bwrap", workspace) as box:
        assert await run(box, "cat ~/cache; test ! -e /tmp/scratch") == "warm\n"


async def test_a_workspace_in_a_linked_home_works(tmp_path, home, monkeypatch):
    (tmp_path / "link").symlink_to(home)
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    workspace = put(home / "code/project/file").parent
    async with opened("bwrap", workspace) as box:
        assert await run(box, f"cat ~/code/project/file {tmp_path}/link/code/*/file") == CANARY * 2


async def test_a_link_planted_in_the_private_home_is_not_followed(workspace, home):
    data, target = put(home / "deep/data/file"), put(workspace.parent / "target/file").parent
    async with opened("bwrap", workspace) as box:
        await run(box, f"ln -s {target} ~/deep")
    async with opened("bwrap", workspace, allow_read=(str(data.parent),)) as box:
        assert await run(box, "cat ~/deep/data/file") == CANARY
    assert os.listdir(target) == ["file"]


async def test_an_allowed_path_is_there_under_the_name_that_was_given(workspace):
    real = put(workspace.parent / "volumes/data/file").parent
    (workspace.parent / "data").symlink_to("volumes/data")
    async with opened("bwrap", workspace, allow_read=("../data",)) as box:
        assert await run(box, f"cat ../data/file {real}/file") == CANARY * 2


@pytest.mark.parametrize("wide", ["~", "/tmp", "/"])
async def test_home_and_temp_stay_writable_when_the_real_ones_are_shown(workspace, wide):
    async with opened("bwrap", workspace, allow_read=(wide,)) as box:
        await run(box, "touch ~/a $(mktemp) b")


def listening(path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    return server


async def connects(box, path):
    code = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}'); print('connected')"
    return await attempt(box, python(code)) == "connected\n"


@pytest.fixture
def short_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("s").resolve()


@pytest.mark.parametrize("landlock", [True, False])
async def test_a_host_socket_in_a_readable_folder_is_out_of_reach(
    workspace, short_folder, monkeypatch, landlock
):
    if not landlock:
        monkeypatch.setattr(prelude, "_PRELUDE", prelude._PRELUDE.replace(">= 9", ">= 999"))
    named, other = short_folder / "a", short_folder / "b"
    with listening(named), listening(other):
        async with opened("bwrap", workspace, allow_read=(str(short_folder), str(named))) as box:
            assert await connects(box, named) and not await connects(box, other)
            with listening(short_folder / "late"):
                refuses_late = landlock and kernel() >= (7, 1) and has_landlock()
                assert await connects(box, short_folder / "late") != refuses_late


def kernel():
    return tuple(int(part) for part in os.uname().release.partition("-")[0].split(".")[:2])


def has_landlock():
    import ctypes

    return ctypes.CDLL(None).syscall(444, None, 0, 1) > 0


async def test_everyday_work_inside(workspace):
    code = """
import multiprocessing, os, pty, socket, threading
server = socket.socket(socket.AF_UNIX); server.bind("/tmp/own"); server.listen()
socket.socket(socket.AF_UNIX).connect("/tmp/own")
web = socket.create_server(("localhost", 0))
socket.create_connection((socket.gethostname(), web.getsockname()[1]))
pty.openpty(); os.mkdir("a"); open("f", "w"); os.rename("f", "a/f"); os.link("a/f", "g")
with multiprocessing.get_context("fork").Pool(2) as pool: print(sum(pool.map(abs, [-1, -2])))
"""
    async with opened("bwrap", workspace) as box:
        assert await run(box, python(code)) == "3\n"
        assert await run(box, "echo found | rg found | awk '{print}'") == "found\n"


async def test_a_sandbox_outlives_the_threads_of_the_executor(workspace):
    async with opened("bwrap", workspace) as box:
        await run(box, "touch /tmp/same")
        await asyncio.get_running_loop().shutdown_default_executor()
        await run(box, "test -e /tmp/same")


def processes_with(marker):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file] if file.read_bytes().startswith(marker) else []
    return found


def test_kill_9_leaves_no_process_and_no_file(workspace):
    """The command stops the worker, which then cannot see its stream close."""
    seconds = f"600.{os.getpid()}"
    program = f"""
import asyncio
from pinfold.isolation import Policy, open_sandbox
async def main():
    async with open_sandbox("bwrap", policy=Policy(hide=("README", "missing"))) as box:
        await box.exec(["sh", "-c", "kill -STOP $PPID; exec setsid sleep {seconds}"])
asyncio.run(main())
"""
    marker = f"sleep\0{seconds}".encode()
    with subprocess.Popen([sys.executable, "-c", program], cwd=new_repository(workspace)) as child:
        while not processes_with(marker):
            assert child.poll() is None
            time.sleep(0.02)
        assert on_host(workspace, "git status --porcelain --ignored") == ""
        child.kill()
    deadline = time.monotonic() + 20
    while processes_with(marker):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert on_host(workspace, "git status --porcelain --ignored") == ""


async def under_limit(workspace, command, **limit):
    """What the command prints; None if the limit is refused, which is right where it has to be."""
    try:
        async with opened("bwrap", workspace, **limit) as box:
            return await attempt(box, command)
    except SandboxLost:
        return ""
    except SandboxUnavailable as error:
        assert f"cannot enforce the policy's {next(iter(limit))}" in str(error)
        assert not limits._own_groups()
        return None


async def test_memory_is_limited_or_refused(workspace):
    hog = python("b'x' * 150 * 2**20; print('fitted')")
    assert "fitted" in await under_limit(workspace, hog)
    assert "fitted" not in (await under_limit(workspace, hog, memory="64m") or "")


async def test_processes_are_limited_or_refused(workspace):
    crowd = python(
        "import os\nfor _ in range(30): os.posix_spawnp('sleep', ['sleep', '9'], {})\n"
        "print('fitted')"
    )
    assert "fitted" in await under_limit(workspace, crowd)
    assert "fitted" not in (await under_limit(workspace, crowd, processes=20) or "")


async def test_cpus_are_limited_or_refused(workspace):
    busy = python(
        "import time\nbegan, used = time.monotonic(), time.process_time()\n"
        "while time.process_time() - used < 0.1: pass\nprint(time.monotonic() - began)"
    )
    seconds = await under_limit(workspace, busy, cpus=0.2)
    assert seconds is None or float(seconds) > 0.25


async def test_a_limit_with_no_control_group_is_refused(workspace, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_systemd_scope", lambda plan: None)
    with pytest.raises(SandboxUnavailable, match="cannot enforce the policy's memory and cpus"):
        async with opened("bwrap", workspace, memory="1g", cpus=1):
            pass
    async with opened("bwrap", workspace) as box:
        await run(box, "true")

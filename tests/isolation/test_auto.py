"""How `auto` chooses, and what bubblewrap's probe says when it cannot work."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from pinfold.isolation import SandboxUnavailable, open_sandbox
from pinfold.isolation.backends.bwrap import limits
from pinfold.isolation.backends.bwrap.probe import diagnose
from tests.support.backends import options_for
from tests.support.scenes import opened, put, script


@pytest.fixture
def no_bubblewrap(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


async def test_auto_takes_bubblewrap_first(workspace):
    options_for("bwrap")
    async with opened("auto", workspace) as box:
        assert box.name == "bwrap" and box.heard == []


async def test_auto_takes_docker_second(workspace, request):
    options_for("docker")
    request.getfixturevalue("no_bubblewrap")
    async with opened("auto", workspace) as box:
        assert box.name == "docker"


async def test_auto_ends_at_wasm_and_says_how_to_get_a_shell(workspace, no_bubblewrap, no_engine):
    async with opened("auto", workspace) as box:
        assert box.name == "wasm"
    assert "install bubblewrap" in box.heard[0]


async def test_auto_says_when_a_limit_cost_the_shell(workspace, no_engine, monkeypatch):
    options_for("bwrap")
    monkeypatch.setattr(limits, "_own_groups", dict)
    monkeypatch.setattr(limits, "_systemd_controllers", lambda plan: set())
    async with opened("auto", workspace, cpus=1) as box:
        assert box.name == "wasm"
    assert "cannot enforce the policy's cpus" in box.heard[0]


async def test_a_bwrap_in_the_workspace_is_never_run(workspace, monkeypatch, no_engine):
    script(workspace / "bin/bwrap", f"> {workspace}/ran")
    monkeypatch.setenv("PATH", str(workspace / "bin"))
    with pytest.raises(SandboxUnavailable, match="not installed"):
        async with open_sandbox("bwrap", workspace=workspace):
            pass
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("backend", ["bwrap", "wasm"])
@pytest.mark.parametrize("option", ["image", "runtime"])
async def test_container_options_are_refused_elsewhere(workspace, backend, option):
    with pytest.raises(SandboxUnavailable, match=f"no use for --{option}"):
        async with open_sandbox(backend, workspace=workspace, **{option: "x"}):
            pass


def test_denied_namespaces_are_found_before_the_start_despite_an_earlier_success(workspace):
    options_for("bwrap")
    check = (
        "import asyncio, pathlib\n"
        "from pinfold.isolation import Policy, backends, plan\n"
        "here = pathlib.Path.cwd()\n"
        "asyncio.run(backends.choose_backend('bwrap', plan.make_plan(here, here, Policy(), print)))"
    )
    command = [sys.executable, "-c", check]
    subprocess.run(command, cwd=workspace, check=True)
    without = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    done = subprocess.run([*without, *command], cwd=workspace, capture_output=True, text=True)
    assert "SandboxUnavailable: bubblewrap cannot make a sandbox (bwrap: " in done.stderr


async def test_the_probe_runs_once_until_bubblewrap_changes(workspace, tmp_path, monkeypatch):
    options_for("bwrap")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    log, real = tmp_path / "log", shlex.quote(shutil.which("bwrap"))
    wrapper = f'case "$*" in *--proc*--help) echo >> {log};; esac; exec {real} "$@"'
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for version, probes in (("", 1), (None, 1), ("# newer", 2)):
        if version is not None:
            script(tmp_path / "bin/bwrap", f"{wrapper} {version}")
        async with open_sandbox("bwrap", workspace=workspace):
            assert log.read_text().count("\n") == probes


@pytest.mark.parametrize(
    ("file", "content", "advice"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_parser -r"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
        ("proc/sys/user/max_user_namespaces", "0\n", "sysctl user.max_user_namespaces="),
        (".dockerenv", "", "seccomp=unconfined"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "0\n", "--sandbox docker"),
    ],
)
def test_each_cause_of_a_denial_has_its_fix(tmp_path, file, content, advice):
    put(tmp_path / file, content)
    assert advice in diagnose("/usr/bin/bwrap", tmp_path)

"""What is wrong with the engine is found before a sandbox is needed, and named with its fix."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

from pinfold.isolation import Policy, SandboxUnavailable
from pinfold.isolation.backends.docker import DockerBackend, preparation, prune
from pinfold.isolation.backends.docker.engine import find_engine
from pinfold.isolation.plan import make_plan
from tests.support.engine import default_image, engine

CHECKS = """
import asyncio, os, pathlib, sys
from pinfold.isolation import Policy, SandboxUnavailable
from pinfold.isolation.backends.docker import DockerBackend
from pinfold.isolation.plan import make_plan

workspace, image, uid = pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
workspace.mkdir(exist_ok=True)
(workspace / "file").touch()
plan = make_plan(workspace, workspace, Policy(), print, image)
os.seteuid(uid)
try:
    asyncio.run((backend := DockerBackend()).check(plan))
    print("remote" * backend.is_remote, end="")
except SandboxUnavailable as error:
    print(error)
"""


def check_in_a_process(workspace, image="", *, uid=None, under=()):
    argv = [*under, sys.executable, "-c", CHECKS, workspace, image, str(uid or os.getuid())]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture
def check(workspace):
    def run(policy=None, **options):
        plan = make_plan(workspace, workspace, policy or Policy(), print, **options)
        return DockerBackend().check(plan)

    return run


async def test_no_engine(check, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///no/such/docker.sock")
    with pytest.raises(SandboxUnavailable, match=r"No container engine answers at .*/no/such/"):
        await check()
    assert prune() == []


def test_a_socket_that_denies_permission(workspace, monkeypatch):
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as door:
        door.bind(f"{folder}/docker.sock")
        door.listen()
        os.chmod(f"{folder}/docker.sock", 0)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
        said = check_in_a_process(workspace, uid=os.getuid() or 65534)
    assert "Permission denied" in said and "usermod -aG docker" in said


async def test_an_unknown_kind_of_address_is_refused(check, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "npipe:////./pipe/engine")
    with pytest.raises(SandboxUnavailable, match="unix://PATH, tcp://"):
        await check()


def test_an_engine_that_has_other_files_is_remote(workspace):
    image = default_image()
    if not shutil.which("bwrap"):
        pytest.skip("install bubblewrap")
    elsewhere = ["bwrap", "--dev-bind", "/", "/", "--unshare-uts", "--hostname", "elsewhere"]
    assert check_in_a_process(workspace, image, under=elsewhere) == ""
    unshared = [*elsewhere, "--tmpfs", workspace]
    said = check_in_a_process(workspace / "only-here", image, under=unshared)
    assert said == "remote"
    # Here the engine has the folder, with other content.
    (workspace / "both").mkdir()
    said = check_in_a_process(workspace / "both", image, under=unshared)
    assert said == "remote"


def test_the_current_context_is_honoured(tmp_path, monkeypatch):
    address = engine().address
    meta = tmp_path / "contexts" / "meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    context = {"Name": "mine", "Metadata": {}, "Endpoints": {"docker": {"Host": address}}}
    (meta / "meta.json").write_text(json.dumps(context))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    assert find_engine().address == address

    monkeypatch.setenv("DOCKER_CONTEXT", "misspelt")
    with pytest.raises(SandboxUnavailable, match="no Docker context 'misspelt'"):
        find_engine()


async def test_runtimes(check, container, containers, api):
    with pytest.raises(SandboxUnavailable, match=r"no runtime 'absent', only .*runc"):
        await check(runtime="absent")
    # Docker knows runc by a second name, which is not its default.
    runtime = next(n for n in ("io.containerd.runc.v2", "runc") if n in engine().info["Runtimes"])
    async with container(runtime=runtime):
        assert api.inspect_container(containers()[0])["HostConfig"]["Runtime"] in (runtime, "oci")


@pytest.mark.parametrize(
    ("limit", "flag"),
    [
        ({"memory": "1g"}, "MemoryLimit"),
        ({"cpus": 1}, "CpuCfsQuota"),
        ({"processes": 99}, "PidsLimit"),
    ],
)
async def test_only_an_explicit_limit_must_be_enforceable(check, monkeypatch, limit, flag):
    image = default_image()
    weaker = replace(engine(), info=engine().info | {flag: False})
    monkeypatch.setattr(preparation, "find_engine", lambda: weaker)
    await check(image=image)
    with pytest.raises(SandboxUnavailable, match=f"cannot enforce a limit on {next(iter(limit))}"):
        await check(Policy(**limit), image=image)


def test_the_sdk_is_not_imported_without_an_engine():
    script = (
        "import sys, pinfold.isolation.backends.docker as backend; backend.prune(); "
        "assert 'docker' not in sys.modules"
    )
    environment = os.environ | {"DOCKER_HOST": "unix:///no/such/docker.sock"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

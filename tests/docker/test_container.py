"""What the container is like from inside. The conformance suite has what all backends share."""

import json
import os
import random
import shutil
import sys
from dataclasses import replace

import pytest

from pinfold.isolation import Policy, SandboxLost, SandboxUnavailable, open_sandbox
from pinfold.isolation.backends.docker import DockerBackend
from pinfold.isolation.backends.docker.config import HOME, check_limits
from pinfold.isolation.home import private_home
from pinfold.isolation.plan import make_plan
from pinfold.isolation.policy import DEFAULT_MEMORY, DEFAULT_PROCESSES
from tests.docker.helpers import fails, sh
from tests.support.engine import default_image, engine


@pytest.fixture
def ordinary_user(workspace, monkeypatch):
    """Root passes for a user whom the image does not know. Gives the owner of new files."""
    if os.getuid() == 0:
        home = private_home(make_plan(workspace, workspace, Policy(), print), "docker")
        for folder in (workspace, home):
            os.chown(folder, 4321, 4322)
        monkeypatch.setattr(os, "getuid", lambda: 4321)
        monkeypatch.setattr(os, "getgid", lambda: 4322)
    return os.getuid(), os.getgid()


async def test_everyday_tools_work_as_the_user(container, workspace, ordinary_user):
    (workspace / "a.c").write_text('#include <stdio.h>\nint main() { puts("compiled"); }')
    async with container() as box:
        await box.write_file("made/file.txt", b"x")
        output = await sh(
            box,
            """
            chmod +x made/file.txt
            git init -q . && git add made && git -c user.name=A -c user.email=a@b commit -qm one
            cc a.c -o /tmp/a && /tmp/a
            node -p 'require("os").userInfo().homedir'
            npm init -y >/dev/null && python -c 'import ensurepip, pip, venv'
            rg --version >/dev/null && curl --version >/dev/null
            test -s /etc/ssl/certs/ca-certificates.crt
            """,
        )
    assert output.split() == ["compiled", HOME]
    for name in ("made/file.txt", "package.json", ".git/HEAD"):
        status = (workspace / name).stat()
        assert (status.st_uid, status.st_gid) == ordinary_user


async def test_no_privileges_and_no_network(container, api):
    probe = "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status | cut -f2"
    async with container() as box:
        assert (await sh(box, probe)).split() == ["0" * 16, "1"]
        assert await sh(box, "ls /sys/class/net") == "lo"
        assert await fails(box, "touch /usr/x")
        assert await fails(box, "touch /.pinfold/runtime/x")

    plain = api.create_container(
        default_image(), ["sh", "-c", probe], host_config={"NetworkMode": "none"}
    )
    try:
        api.start(plain)
        api.wait(plain)
        capabilities, no_new_privileges = api.logs(plain).split()
    finally:
        api.remove_container(plain, force=True)
    assert int(capabilities, 16) and no_new_privileges == b"0"


async def test_the_clients_proxy_settings_stay_outside(container, api, tmp_path, monkeypatch):
    proxy = "http://user:canary@127.0.0.1:9"
    config = {"proxies": {"default": {"httpProxy": proxy}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_HOST", engine().address)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("HTTP_PROXY", proxy)
    async with container() as box:
        seen = await sh(box, "env; cat /proc/1/environ")
    assert "canary" not in seen
    assert "LD_LIBRARY_PATH" not in seen

    with engine().client() as configured:
        plain = configured.create_container(default_image(), "true")
    variables = api.inspect_container(plain)["Config"]["Env"]
    api.remove_container(plain)
    assert f"HTTP_PROXY={proxy}" in variables


async def test_the_engine_keeps_no_log_of_the_stream(container, containers, api):
    async with container():
        (running,) = containers()
        assert api.inspect_container(running)["HostConfig"]["LogConfig"]["Type"] == "none"


async def test_any_bytes_cross_the_engine(container):
    # Ctrl-P Ctrl-Q detaches a terminal from a container.
    data = b"\x10\x11" * 100 + random.Random(1).randbytes(3_000_000)
    async with container() as box:
        await box.write_file("/tmp/data", data)
        assert await box.read_file("/tmp/data") == data


async def test_home_is_kept_and_temp_is_not(container):
    async with container() as box:
        await sh(box, "echo warm > ~/cache; echo x > /tmp/gone; echo x > /var/tmp/gone")
    async with container() as box:
        assert await sh(box, "cat ~/cache; test ! -e /tmp/gone -a ! -e /var/tmp/gone") == "warm"


async def test_mounts_leave_no_placeholder(container, workspace):
    (workspace / "private" / "public").mkdir(parents=True)
    (workspace / "private" / "key").write_text("canary")
    (workspace / "private" / "public" / "note").write_text("note")
    (workspace / "token").write_text("canary")
    before = sorted(workspace.rglob("*"))
    policy = Policy(hide=("private", "token", "absent", "no/such/file"))

    class ShowingMore(DockerBackend):
        def start(self, plan):
            paths = {**plan.paths, workspace / "private" / "public": "read"}
            return super().start(replace(plan, paths=paths))

    async with open_sandbox(ShowingMore(), workspace=workspace, policy=policy) as box:
        assert await sh(box, "cat private/public/note") == "note"
        assert b"canary" not in (await box.exec(["grep", "-r", "canary", "."])).stdout
        assert await fails(box, "touch private/new")
        assert sorted(workspace.rglob("*")) == before
    assert sorted(workspace.rglob("*")) == before
    async with container() as box:
        assert await sh(box, "cat token private/key") == "canarycanary"


@pytest.mark.parametrize("name", ['a b:c,ro=false"\xe9', "latin-\udce9"], ids=["signs", "bytes"])
async def test_an_odd_name_is_masked_or_refused(container, workspace, name):
    (workspace / name).write_text("canary")
    opening = container(policy=Policy(hide=("*",)))
    if engine().is_podman or not name.isprintable():
        with pytest.raises(SandboxUnavailable, match="cannot mount"):
            await opening.__aenter__()
    else:
        async with opening as box:
            assert await sh(box, "cat *") == ""
    assert os.listdir(workspace) == [name]


async def test_a_hidden_file_cannot_be_moved_from_under_its_mask(container, workspace):
    (workspace / "config").mkdir()
    (workspace / "config" / "key").write_text("canary")
    async with container(policy=Policy(hide=("config/key",))) as box:
        assert await fails(box, "mv config elsewhere")
    async with container() as box:
        assert await sh(box, "mv config elsewhere; cat elsewhere/key") == "canary"


async def test_a_restart_mounts_no_link_that_the_last_sandbox_left(container, workspace, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (workspace / "shown").mkdir()
    async with container(policy=Policy(allow_read=("shown",))) as box:
        (workspace / "shown").rmdir()
        (workspace / "shown").symlink_to(outside)
        with pytest.raises(SandboxLost):
            await sh(box, "kill -9 $PPID; sleep 5")
        with pytest.raises(SandboxUnavailable, match="link"):
            await sh(box, "ls shown/")


async def test_uv_leaves_the_hosts_environment_alone(container, workspace, tmp_path):
    uv = shutil.which("uv", path=os.path.dirname(sys.executable)) or shutil.which("uv")
    if not uv:
        pytest.skip("install uv")
    shutil.copy(uv, workspace)
    (workspace / "pyproject.toml").write_text('[project]\nname = "p"\nversion = "1"\n')
    (workspace / ".venv" / "bin").mkdir(parents=True)
    (workspace / ".venv" / "pyvenv.cfg").write_text(f"home = {tmp_path}\n")
    (workspace / ".venv" / "bin" / "python").symlink_to(tmp_path / "python-of-the-host")
    (workspace / ".venv" / "canary").touch()
    run = "./uv run --offline python -c 'print(6 * 7)'"
    async with container() as box:
        assert await sh(box, run) == "42"
        assert (workspace / ".venv" / "canary").exists()
        await sh(box, f"unset UV_PROJECT_ENVIRONMENT; {run}")
        assert not (workspace / ".venv" / "canary").exists()


@pytest.fixture
def enforcing_engine(workspace):
    policy = Policy(memory="1g", cpus=1, processes=99)
    try:
        check_limits(engine(), make_plan(workspace, workspace, policy, print))
    except SandboxUnavailable as error:
        pytest.skip(str(error))


async def limit_inside(box, *files):
    """The first word of whichever of cgroup v1's and v2's files there is."""
    return int((await sh(box, f"cd /sys/fs/cgroup; cat {' '.join(files)} || true")).split()[0])


async def test_default_limits(container, enforcing_engine):
    async with container() as box:
        memory = await limit_inside(box, "memory.max", "memory/memory.limit_in_bytes")
        assert 2**29 < memory <= DEFAULT_MEMORY
        assert await limit_inside(box, "pids.max", "pids/pids.max") == DEFAULT_PROCESSES


async def test_the_policys_limits(container, enforcing_engine):
    async with container(policy=Policy(cpus=0.5, processes=20, memory="200m")) as box:
        assert await limit_inside(box, "cpu.max", "cpu/cpu.cfs_quota_us") == 50_000
        assert await limit_inside(box, "pids.max", "pids/pids.max") == 20
        full = await box.exec(["sh", "-c", "cat /dev/zero > /tmp/big"])
        assert b"No space left" in full.stderr


async def test_running_out_of_memory_is_told_from_being_killed(container, enforcing_engine):
    async with container(policy=Policy(memory="48m")) as box:
        with pytest.raises(SandboxLost, match="its worker was killed"):
            await sh(box, "kill -9 $PPID; sleep 5")
        with pytest.raises(SandboxLost, match="ran out of its 48 MiB of memory"):
            await box.write_file("big", bytes(100 * 2**20))
        assert await sh(box, "echo again") == "again"


async def test_a_container_that_is_removed_from_outside(container, containers, api):
    async with container() as box, box.spawn(["sleep", "60"]) as sleeper:
        api.kill(containers()[0])
        with pytest.raises(SandboxLost, match="stopped from outside"):
            await sleeper.wait()

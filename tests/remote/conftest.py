"""A Docker engine that shares no files with the tests, and the cluster of `.ci/cluster`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.remote import images
from tests.support.agents import configure, model, pinfold, wait_until  # noqa: F401 - fixtures.

# The tests' workspaces and cache all lie in the temporary folder, of which it has its own.
ELSEWHERE = 'mount -t tmpfs none "$0" && hostname elsewhere && exec dockerd "$@"'


def docker(address, *arguments, **options):
    return subprocess.run(["docker", "-H", address, *arguments], capture_output=True, **options)


@pytest.fixture(scope="session")
def far_engine():
    """Its address."""
    if os.getuid() or not shutil.which("dockerd"):
        pytest.skip("install dockerd, and run as root")
    archive = images.archive()
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        address = f"unix://{folder}/socket"
        Path(folder, "json").write_text("{}")
        flags = [f"--host={address}", "--bridge=none", f"--config-file={folder}/json"]
        flags += [f"--{name}={folder}/{name}" for name in ("data-root", "exec-root", "pidfile")]
        flags += [f"--{name}=false" for name in ("iptables", "ip6tables", "ip-forward", "ip-masq")]
        apart = ["unshare", "--mount", "--uts", "sh", "-c", ELSEWHERE, tempfile.gettempdir()]
        with subprocess.Popen([*apart, *flags], stderr=subprocess.DEVNULL) as daemon:
            try:
                wait_until(lambda: docker(address, "version").returncode == 0)
                docker(address, "load", input=archive, check=True)
                yield address
            finally:
                daemon.terminate()


@pytest.fixture
def remote_docker(far_engine, monkeypatch):
    options = {"backend": "docker", "image": images.small_image()}
    monkeypatch.setenv("DOCKER_HOST", far_engine)
    return options


@pytest.fixture
def cluster():
    if "PINFOLD_TEST_ADMIN" not in os.environ:
        pytest.skip("run .ci/cluster")
    return {"backend": "kubernetes", "image": images.small_image()}


@pytest.fixture(params=["remote_docker", pytest.param("cluster", marks=pytest.mark.cluster)])
def remote(request):
    """Arguments for `open_sandbox`."""
    return request.getfixturevalue(request.param)


def as_admin(*arguments):
    command = ["kubectl", "--kubeconfig", os.environ["PINFOLD_TEST_ADMIN"], *arguments]
    return subprocess.check_output(command, text=True)


def containers_of(workspace, label="pinfold.workspace"):
    listing = ["docker", "ps", "--all", "--quiet", f"--filter=label={label}={workspace}"]
    return subprocess.check_output(listing, text=True).split()


def destroy_sandbox(box):
    if box.name == "kubernetes":
        as_admin("delete", "pods", f"--selector=job-name={box.backend.jobs[-1]}")
    else:
        (courier,) = containers_of(box.workspace, "pinfold.courier")
        subprocess.run(["docker", "kill", courier], check=True)

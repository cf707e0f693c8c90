"""The ways to a remote engine, and what is left on it."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from pinfold.isolation import SandboxUnavailable, open_sandbox
from tests.remote.conftest import containers_of
from tests.support.agents import wait_until
from tests.support.programs import program

CLIENT = """
import asyncio, sys
from pinfold.isolation import open_sandbox
from pinfold.isolation.backends.docker import remote
remote.PATIENCE = 8
async def main():
    async with open_sandbox("docker", image=sys.argv[1], workspace=".") as box:
        print(flush=True)
        await box.exec(["sleep", "300"])
asyncio.run(main())
"""
# sshd wants a user and a folder of its own. It gets them in a mount namespace.
SSHD = """
cd {0} && mkdir -p var/empty var/tmp
printf 'root:*:0:0::/:/bin/sh\\nsshd:*:99:99::/:/bin/false\\n' > users
mount --bind users /etc/passwd && mount --rbind /var/tmp var/tmp && mount --rbind var /var
mount -t tmpfs none /run && mkdir /run/sshd
exec {1} -i -f {0}/sshd
"""


async def works(options, workspace):
    async with open_sandbox(**options, workspace=workspace) as box:
        await box.write_file("big", data := os.urandom(3 * 2**20))
    return (box.plan.source(workspace) / "big").read_bytes() == data


async def test_tls(remote_docker, far_engine, workspace, tmp_path, monkeypatch):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", cert], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{port}")
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
    front = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork"
    front += f",cert={cert},key={key},cafile={cert}"
    back = far_engine.replace("unix://", "UNIX-CONNECT:")
    with subprocess.Popen([program("socat"), "-dd", front, back], stderr=subprocess.PIPE) as server:
        try:
            next(line for line in server.stderr if b"listening" in line)
            with pytest.raises(SandboxUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
                await works(remote_docker, workspace)
            shutil.copy(cert, tmp_path / "ca.pem")
            assert await works(remote_docker, workspace)
        finally:
            server.kill()


async def test_ssh(remote_docker, far_engine, workspace, tmp_path, monkeypatch):
    """The real `ssh` and `sshd`, joined by a pipe in place of a port."""
    key = tmp_path / "key"
    subprocess.run([program("ssh-keygen"), "-qted25519", "-N", "", "-f", key], check=True)
    (tmp_path / "sshd").write_text(
        f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\n"
        f"SetEnv DOCKER_HOST={far_engine}\n"
    )
    (tmp_path / "server").write_text(SSHD.format(tmp_path, program("sshd")))
    (tmp_path / "config").write_text(
        f"ProxyCommand unshare --mount sh {tmp_path}/server\nIdentityFile {key}\n"
        f"UserKnownHostsFile {tmp_path}/hosts\nStrictHostKeyChecking accept-new\n"
    )
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {program("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_HOST", "ssh://no-such-user@localhost")
    with pytest.raises(SandboxUnavailable, match="Permission denied"):
        await works(remote_docker, workspace)
    monkeypatch.setenv("DOCKER_HOST", "ssh://localhost")
    assert await works(remote_docker, workspace)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_nothing_outlives_its_client(remote_docker, workspace, blow):
    def left():
        return containers_of(workspace) + containers_of(workspace, "pinfold.courier")

    command = [sys.executable, "-c", CLIENT, remote_docker["image"]]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as client:
        try:
            client.stdout.readline()
            assert len(left()) == 2
            client.send_signal(blow)
            wait_until(lambda: not left())
        finally:
            client.kill()

"""A scratch home, repositories and shell commands, for the tests of what a sandbox shows."""

import os
import subprocess
from contextlib import asynccontextmanager

import pytest

from pinfold.isolation import Policy, open_sandbox

CANARY = "canary-7f3a"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's home, with a git identity in it."""
    folder = tmp_path.resolve() / "home"
    put(folder / ".gitconfig", "[user]\nname = Ada Tester\nemail = ada@example.com\n")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in os.environ:
        if name.startswith(("GIT_AUTHOR", "GIT_COMMITTER", "XDG_CONFIG", "XDG_DATA")):
            monkeypatch.delenv(name)
    return folder


def put(path, text=CANARY, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)
    return path


def script(path, body):
    return put(path, f"#!/bin/sh\n{body}\n", 0o755)


def on_host(folder, command):
    done = subprocess.run(["sh", "-ec", command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_repository(folder):
    put(folder / "README", "hello\n")
    on_host(folder, "git init -qb main; git add -A; git commit -qm first")
    return folder


@asynccontextmanager
async def opened(options, workspace, **policy):
    """A sandbox with `.heard`, the messages of its notices."""
    heard = []
    arguments = {"backend": options} if isinstance(options, str) else options
    async with open_sandbox(
        **arguments,
        workspace=workspace,
        policy=Policy(**policy),
        notify=lambda notice: heard.append(notice.message),
    ) as box:
        box.heard = heard
        yield box


async def run(box, command):
    """The output of a command that must succeed."""
    done = await box.exec(["sh", "-ec", command])
    assert done.exit_code == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


async def attempt(box, command):
    """All that a command prints, whether or not it succeeds."""
    done = await box.exec(["sh", "-c", command])
    return (done.stdout + done.stderr).decode()

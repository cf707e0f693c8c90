"""Fixtures for tests that run the whole agent, in this process or as the real command."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pinfold.testing import ScriptedModel
from tests.support.programs import program

COMMAND = [str(Path(sys.executable).with_name("pinfold"))]


@pytest.fixture
def model(agent_dir):
    """The default model. `model.play(...)` says what it answers."""
    with ScriptedModel() as scripted:
        scripted.install(agent_dir)
        yield scripted


@pytest.fixture
def configure(agent_dir):
    def add_settings(**settings):
        path = agent_dir / "settings.json"
        old = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(old | settings))

    return add_settings


class Pinfold:
    """Runs the command in the workspace."""

    def __init__(self, cwd):
        self.cwd, self.started = cwd, []

    def __call__(self, *arguments, code=0, **options):
        options = {"cwd": self.cwd, "encoding": "utf-8"} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in str(done.stderr), done.stderr
        return done

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.cwd, "encoding": "utf-8"} | pipes | options
        self.started.append(subprocess.Popen([*COMMAND, *map(str, arguments)], **options))
        return self.started[-1]


@pytest.fixture
def pinfold(workspace):
    runner = Pinfold(workspace)
    yield runner
    for process in runner.started:
        with process:
            process.kill()


def saved_sessions(agent_dir):
    """The lines of each session, oldest session first."""
    paths = sorted((agent_dir / "sessions").glob("*/*.jsonl"))
    return [[json.loads(line) for line in path.read_bytes().splitlines()] for path in paths]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def is_running(marker):
    """Whether a process on this machine has `marker` among its arguments."""
    listing = subprocess.run(
        [program("ps"), "-A", "-ww", "-o", "args="], capture_output=True, text=True
    )
    return marker in listing.stdout

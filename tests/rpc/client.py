"""A client for `--mode rpc`, Pinfold's or Pi's."""

import json
import subprocess
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.agents import COMMAND


class Client:
    """`records` holds all that was read so far. Every line must be a record."""

    def __init__(self, command, cwd, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*map(str, command), "--mode", "rpc"]
        self.process = subprocess.Popen(command, cwd=cwd, **pipes | options)
        self.cwd, self.records = cwd, []
        self._ids = count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, kind, /, **fields):
        """Returns the command's id."""
        command = {"id": f"c{next(self._ids)}", "type": kind, **fields}
        self.write(json.dumps(command).encode() + b"\n")
        return command["id"]

    def until(self, kind, /, **fields):
        """The next record of that type that has those fields."""
        for line in self.process.stdout:
            self.records.append(record := json.loads(line))
            if all(record.get(key) == value for key, value in (fields | {"type": kind}).items()):
                return record
        raise AssertionError(f"No {kind} came. {self.process.stderr.read().decode()}")

    def response(self, id):
        seen = (each for each in self.of_type("response") if each.get("id") == id)
        return next(seen, None) or self.until("response", id=id)

    def ask(self, kind, /, **fields):
        """The data of a command that must succeed."""
        response = self.response(self.send(kind, **fields))
        assert response["success"], response
        return response.get("data")

    def refusal(self, kind, /, **fields):
        """The error of a command that must fail."""
        response = self.response(self.send(kind, **fields))
        assert not response["success"], response
        return response["error"]

    def run(self, message, **fields):
        self.ask("prompt", message=message, **fields)
        return self.until("agent_settled")

    def of_type(self, kind):
        return [record for record in self.records if record["type"] == kind]

    def close(self):
        """Close stdin, read the rest, and give the exit code. `stderr` then has what was said."""
        rest, complaints = self.process.communicate(timeout=60)
        self.records += map(json.loads, rest.splitlines())
        self.stderr = complaints.decode()
        assert "Traceback" not in self.stderr, self.stderr
        return self.process.returncode


@pytest.fixture
def connect(workspace, model):
    """Starts Pinfold in RPC mode with these arguments."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Client([*COMMAND, *arguments], workspace, **options)
        )

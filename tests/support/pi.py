"""The real Pi, for tests that run it beside Pinfold."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

PEERS = Path(os.environ.get("PINFOLD_PEERS") or Path(__file__).parents[2] / "benchmarks")
PI = PEERS.absolute() / "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js"
NODE = shutil.which("node")

needs_pi = pytest.mark.skipif(
    not (NODE and PI.is_file()),
    reason="install Node 22.19 or newer, and run `npm install --ignore-scripts` in benchmarks/",
)

COMMANDS = {
    "pi": [NODE, str(PI)],
    "pinfold": [str(Path(sys.executable).parent / "pinfold"), "--sandbox", "wasm"],
}


class Agents:
    """Both programs on one agent folder, one project and one scripted model."""

    def __init__(self, agent_dir, workspace, model):
        self.model, self.workspace = model, workspace
        settings = {
            "defaultTools": ["read", "write", "codemode"],
            "compaction": {"keepRecentTokens": 50},
        }
        (agent_dir / "settings.json").write_text(json.dumps(settings))
        model.install(agent_dir)
        (workspace / "a.txt").write_text("caf\u00e9 \u2028 alpha\n")
        self.folder = agent_dir
        self.env = {key: os.environ[key] for key in ("PATH", "XDG_CACHE_HOME", "PINFOLD_DIR")}
        self.env |= {"HOME": str(workspace.parent), "PI_CODING_AGENT_DIR": str(agent_dir)}
        self.env |= {"PI_OFFLINE": "1"}

    def start(self, who, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [*COMMANDS[who], *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.workspace, env=self.env, **pipes)

    @contextmanager
    def pi_rpc(self, *arguments):
        def send(kind, *replies, **fields):
            self.model.play(replies)
            process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
            process.stdin.flush()
            runs = kind == "prompt" and not fields["message"].startswith("/")
            for record in map(json.loads, process.stdout):
                assert record.get("success", True), record
                if record["type"] == ("agent_settled" if runs else "response"):
                    return record.get("data")
            raise AssertionError("Pi exited")

        with self.start("pi", "--mode", "rpc", *arguments) as process:
            yield send

    def carry_on(self, who, path, *replies):
        """The last request that `who` sends when it resumes the session."""
        self.model.play([*replies, "Carried on."])
        with self.start(who, "-p", "--session", path, "Carry on.") as process:
            assert process.communicate()[0].strip() == b"Carried on."
        return self.model.requests[-1]

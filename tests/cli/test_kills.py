"""A few of the kills of benchmarks/kills.py."""

import subprocess
import sys
from pathlib import Path

from tests.support import backends

SCRIPT = Path(__file__).parents[2] / "benchmarks/kills.py"


def test_a_run_in_bubblewrap_resumes_after_kill_9_at_any_moment():
    backends.options_for("bwrap")
    command = [sys.executable, SCRIPT, "--kills", "4", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "4 kills: every session resumed whole" in done.stdout

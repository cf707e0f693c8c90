import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import backends
from tests.support.agents import COMMAND, configure, model
from tests.tui.tmux import Tmux

__all__ = ["configure", "model"]


class Terminal(Tmux):
    def start(self, *arguments, sandbox="bwrap", until="net off", **variables):
        flags = backends.flags_for(backends.options_for(sandbox)) if sandbox else []
        settings = (f"{name}={value}" for name, value in variables.items())
        self.run("env", *settings, *COMMAND, *flags, *arguments)
        return self.wait_for(until)

    def quit(self):
        self.send("/quit")
        return self.wait_for("exit=0")


@pytest.fixture
def terminal(workspace, agent_dir):
    """A shell in the workspace, with none of the user's keys in its environment."""
    if not shutil.which("tmux"):
        pytest.skip("install tmux")
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "PINFOLD_DIR", "XDG_CACHE_HOME")}
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        opened = Terminal(Path(folder, "tmux"), workspace, kept | {"LANG": "C.UTF-8"})
        try:
            opened.open(100, 40)
            yield opened
        finally:
            opened.close()

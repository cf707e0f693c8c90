"""Runs git, npm and Python's installers, as the user configured them and not as a workspace did."""

import os
import shutil
import subprocess
from pathlib import Path

from pinfold.errors import SetupError
from pinfold.harness.trees import exposed, holds

_LAST_LINES = 25
# Each of these points an installer at a project, such as the one whose script or hook we run in.
_PROJECT_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("GIT_ALTERNATE_OBJECT_DIRECTORIES", "npm_config_local_prefix", "NODE_PATH"),
    *("PYTHONPATH", "VIRTUAL_ENV", "UV_PROJECT", "UV_WORKING_DIR"),
    *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"),
)


class InstallError(OSError):
    """A fetch that failed. The command exits with 1."""


class Programs:
    def __init__(self, workspace: Path, scratch: Path) -> None:
        self.scratch = scratch
        self._exposed = exposed(workspace)
        folders = [f for f in os.get_exec_path() if os.path.isabs(f) and not self.is_exposed(f)]
        self._environment = {
            name: value for name, value in os.environ.items() if name not in _PROJECT_VARIABLES
        } | {"PATH": os.pathsep.join(folders), "TMPDIR": str(scratch)}

    def is_exposed(self, path: str) -> bool:
        """Whether a sandbox may have written there."""
        places = (path, os.path.realpath(path))
        return any(holds(folder, place) for folder in self._exposed for place in places)

    def find(self, name: str) -> str | None:
        program = shutil.which(name, path=self._environment["PATH"])
        return None if program is None or self.is_exposed(program) else program

    def require(self, name: str) -> str:
        if program := self.find(name):
            return program
        raise SetupError(f"This package needs {name}, which is not on PATH. Install it.")

    def run(self, *command: str | Path) -> str:
        """Its output. It starts in `/`, so that it finds no project's configuration above it."""
        done = subprocess.run(
            command,
            cwd="/",
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            said = f"{done.stdout}\n{done.stderr}".splitlines()
            lines = [f"  {line}" for line in said if line.strip()][-_LAST_LINES:]
            raise InstallError("\n".join([f"The installer ended with {done.returncode}:", *lines]))
        return done.stdout.strip()

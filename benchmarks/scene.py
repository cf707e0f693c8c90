"""What the whole-process benchmarks share: a small repository, and a view of its processes."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

PINFOLD = str(Path(sys.executable).with_name("pinfold"))
FILES = 50
PATIENCE_SECONDS = 30
PR_SET_CHILD_SUBREAPER = 36


class Scene(NamedTuple):
    root: Path
    workspace: Path
    agent_dir: Path
    environment: dict[str, str]
    """For Pinfold and for Pi: none of the user's settings or keys, and bytecode caching on."""


def file_name(number: int) -> str:
    return f"src/module_{number % FILES}.py"


def file_text(number: int) -> str:
    """About 1 KB."""
    return "\n".join(
        f"value_{number % FILES}_{line} = {line * line}  # squared" for line in range(40)
    )


@contextmanager
def open_scene() -> Iterator[Scene]:
    """A git repository of `FILES` files, an empty agent folder and an empty home."""
    with tempfile.TemporaryDirectory(prefix="pinfold-benchmark-") as folder:
        root = Path(folder).resolve()
        workspace, agent_dir, home = root / "project", root / "agent", root / "home"
        for path in (workspace / "src", agent_dir, home):
            path.mkdir(parents=True)
        for number in range(FILES):
            (workspace / file_name(number)).write_text(file_text(number))
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        environment |= dict.fromkeys(("PINFOLD_DIR", "PI_CODING_AGENT_DIR"), str(agent_dir))
        environment |= {"PI_OFFLINE": "1"}
        git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
            subprocess.run([*git, *step], cwd=workspace, env=environment, check=True)
        yield Scene(root, workspace, agent_dir, environment)


def status_of(process: int) -> dict[str, str]:
    """The fields of Linux's /proc/PID/status; none if the process is gone."""
    with suppress(OSError):
        lines = Path(f"/proc/{process}/status").read_text(errors="replace").splitlines()
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return {}


def family_of(process: int) -> list[int]:
    """The process and all its descendants."""
    children: dict[str | None, list[int]] = {}
    for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
        children.setdefault(status_of(other).get("PPid"), []).append(other)
    family = [process]
    for member in family:
        family += children.get(str(member), ())
    return family


def adopt_orphans() -> None:
    """Whatever outlives a child of this process becomes its child, to be counted and waited for."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This system does not let a process adopt orphans.")


def survivors() -> list[int]:
    """Wait for all descendants to end by themselves, and give those that do not."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
    return family_of(os.getpid())[1:]

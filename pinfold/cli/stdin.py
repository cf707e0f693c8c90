"""Piped input, which may be slow to come, or an inherited pipe on which nothing ever comes."""

import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from pinfold.cli.console import tell
from pinfold.errors import SetupError

MAX_BYTES = 16 << 20
QUIET_SECONDS = 1
"""How long a wait may go unexplained."""
PATIENCE_SECONDS = 7
"""How much longer a pipe that was probably just left open gets to show that it was not."""


def read_piped(*, required: bool) -> bytes:
    """All of stdin. Unless it is `required`, a terminal or a forgotten pipe gives nothing."""
    if not required and os.isatty(0):
        return b""
    content, explained = bytearray(), False
    while True:
        if not explained and not _is_ready(QUIET_SECONDS):
            explained = True
            advice = "" if required else " If there is to be none, add </dev/null."
            tell(f"pinfold: Waiting for the end of the input on stdin.{advice}")
            may_give_up = not (required or content) and _is_held_by_caller()
            if may_give_up and not _is_ready(PATIENCE_SECONDS):
                tell("pinfold: None came, so going on without. To wait for it, add the argument -")
                return b""
        _is_ready(None if explained else 0)
        if not (data := os.read(0, 1 << 20)):
            return bytes(content)
        content += data
        if len(content) > MAX_BYTES:
            raise SetupError(
                f"The input on stdin is over {MAX_BYTES >> 20} MiB. "
                "Save it to a file in the project, which the tools can read in parts."
            )


def _is_ready(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _is_held_by_caller() -> bool:
    """Whether the other end is with a program that started us, and not a shell pipeline's producer.

    The producer is waited for, however slow. Without /proc, every pipe is taken to have one.
    """
    stdin = os.fstat(0)
    if stat.S_ISSOCK(stdin.st_mode):
        return True
    process = os.getppid()
    with suppress(OSError):
        while process:
            if any(_writes_to(link, stdin) for link in Path(f"/proc/{process}/fd").iterdir()):
                return True
            process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False


def _writes_to(link: Path, pipe: os.stat_result) -> bool:
    try:
        return os.path.samestat(link.stat(), pipe) and bool(link.lstat().st_mode & stat.S_IWUSR)
    except OSError:
        return False

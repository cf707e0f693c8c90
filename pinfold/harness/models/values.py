"""A configured key or header: a literal, with `$NAME` or `${NAME}` in it, or a `!command`."""

import asyncio
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pinfold.core.model import ProviderError

COMMAND_SECONDS = 30
_REFERENCE = r"\$(?:([$!])|(\w+)|\{(\w+)\})"


def literal(text: str) -> str:
    """The value that resolves to exactly `text`."""
    escaped = text.replace("$", "$$")
    return f"${escaped}" if text.startswith("!") else escaped


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


def unset_variables(value: str, environ: Mapping[str, str]) -> list[str]:
    """The variables that `value` needs and lacks. No command is run."""
    if value.startswith("!") or "$" not in value:
        return []
    names = (bare or braced for _, bare, braced in re.findall(_REFERENCE, value))
    return [name for name in names if name and not environ.get(name)]


async def resolve(value: str, what: str, environ: Mapping[str, str], workspace: Path | None) -> str:
    """The text for a header."""
    value = (await expand(value, what, environ, workspace)).strip()
    if not fits_a_header(value):
        raise ProviderError(f"There is a line break or a character that is not ASCII in {what}.")
    return value


async def expand(value: str, what: str, environ: Mapping[str, str], workspace: Path | None) -> str:
    """Errors speak of `what`, and never quote the value or the result."""
    if value.startswith("!"):
        return (await _run(value[1:], what, environ, workspace)).strip()
    if "$" not in value:
        return value
    if unset := unset_variables(value, environ):
        raise ProviderError(f"Set {unset[0]}: {what} refers to it. (`$$` is a dollar sign.)")
    return re.sub(_REFERENCE, lambda found: found[1] or environ[found[2] or found[3]], value)


def path_outside(workspace: Path | None, environ: Mapping[str, str]) -> str:
    """A PATH for the host, with nothing on it that a sandboxed command could have planted."""
    if workspace and Path.home().resolve().is_relative_to(workspace.resolve()):
        workspace = None  # No sandbox gets all of home, and the user's own programs are there.
    folders = environ.get("PATH", os.defpath).split(os.pathsep)
    outside = [f for f in folders if not (workspace and _is_within(Path("/", f), workspace))]
    return os.pathsep.join(outside)


async def _run(command: str, what: str, environ: Mapping[str, str], workspace: Path | None) -> str:
    process = await asyncio.create_subprocess_shell(
        command,
        cwd="/",
        env={**environ, "PATH": path_outside(workspace, environ), "PWD": "/"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), COMMAND_SECONDS)
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise ProviderError(f"The command for {what} took over {COMMAND_SECONDS} s.") from None
        raise
    if process.returncode or not output.strip():
        outcome = f"exited with {process.returncode}" if process.returncode else "printed nothing"
        raise ProviderError(f"The command for {what} {outcome}. Run it yourself to see why.")
    return output.decode(errors="replace")


def _is_within(folder: Path, workspace: Path) -> bool:
    return folder.is_relative_to(workspace) or folder.resolve().is_relative_to(workspace.resolve())

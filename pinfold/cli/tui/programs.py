"""The host's programs that the interface starts. None is taken from where a sandbox can write."""

import asyncio
import base64
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from pinfold.cli.tui.parts.display import Display
from pinfold.errors import SetupError
from pinfold.isolation import Plan
from pinfold.isolation.paths import follow

_COPIERS = {"WAYLAND_DISPLAY": "wl-copy", "DISPLAY": "xclip -selection clipboard", "HOME": "pbcopy"}
"""Each is tried if that variable is set."""


async def edit_text(display: Display, plan: Plan, configured: str | None) -> None:
    """Let the user's own editor rewrite what is being typed."""
    named = configured or os.environ.get("VISUAL") or os.environ.get("EDITOR")
    commands = (host_command(each, plan) for each in ([named] if named else ["nano", "vi"]))
    if not (command := next(filter(None, commands), None)):
        raise SetupError(
            f"Cannot start the editor {named or 'nano'!r}: it is not installed, or lies where the "
            "sandbox can write. Name another in $EDITOR or the externalEditor setting."
        )
    with tempfile.TemporaryDirectory(prefix="pinfold-") as folder:
        draft, terminal = Path(folder, "prompt.md"), display.terminal.output
        draft.write_text(display.editor.text, "utf-8", "replace")
        with display.lent():
            # Not in the workspace, where editors look for settings and plug-ins.
            process = await asyncio.create_subprocess_exec(
                *command,
                draft,
                cwd=folder,
                env=_environment(plan),
                stdout=terminal,
                stderr=terminal,
            )
            code = await process.wait()
        if code:
            raise SetupError(f"The editor exited with {code}, so the text is as it was.")
        display.editor.text = draft.read_text("utf-8-sig", "replace").removesuffix("\n")


async def copy_text(display: Display, plan: Plan, text: str) -> None:
    """Through the terminal, which works over SSH, and the desktop's own program if it has one."""
    data = text.encode(errors="replace")
    display.terminal.write(f"\x1b]52;c;{base64.b64encode(data).decode()}\x07")
    usable = (host_command(line, plan) for name, line in _COPIERS.items() if os.environ.get(name))
    if command := next(filter(None, usable), None):
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *command, cwd="/", env=_environment(plan), stdin=pipe, stdout=nowhere, stderr=nowhere
        )
        await process.communicate(data)


def host_command(line: str, plan: Plan) -> list[str] | None:
    """The line's words, unless its program is missing or any of it is the sandbox's to change."""
    try:
        name, *arguments = map(os.path.expanduser, shlex.split(line))
    except ValueError:
        return None
    program = shutil.which(name, path=_environment(plan)["PATH"])
    if not (program and os.path.isabs(program)):
        return None
    paths = filter(os.path.isabs, (program, *arguments))
    return None if any(_is_exposed(path, plan) for path in paths) else [program, *arguments]


def _environment(plan: Plan) -> dict[str, str]:
    folders = (f for f in os.get_exec_path() if os.path.isabs(f) and not _is_exposed(f, plan))
    return {**os.environ, "PATH": os.pathsep.join(folders)}


def _is_exposed(path: str, plan: Plan) -> bool:
    writable = [
        plan.workspace,
        *(place for place, access in plan.paths.items() if access == "write"),
    ]
    real, links = follow(Path(path))
    return any(step.is_relative_to(place) for step in (real, *links) for place in writable)

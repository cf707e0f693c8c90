"""Paths as models write them."""

from pinfold.core.tool import ToolError
from pinfold.isolation import Sandbox
from pinfold.tools.text import encode


async def sandbox_path(sandbox: Sandbox, written: str) -> str:
    """Undo `file://`, `~` and the `@` of a mention. A plain path costs no round trip."""
    path = written
    if path.startswith("@") and await _is_mention(sandbox, path):
        path = path[1:]
    if path.startswith(("file:///", "file://localhost/")):
        from urllib.parse import unquote

        path = unquote(path[path.index("/", len("file://")) :], errors="surrogateescape")
    elif path == "~" or path.startswith("~/"):
        if not (home := (await sandbox.facts()).home):
            raise ToolError(f"This sandbox has no home folder for {written}. Give a full path.")
        path = home + path[1:]
    return without_nul(path, "A path")


def without_nul(text: str, what: str) -> str:
    """Text that can be handed to the operating system."""
    if b"\0" in encode(text):
        raise ToolError(f"{what} cannot hold a NUL character.")
    return text


async def _is_mention(sandbox: Sandbox, path: str) -> bool:
    """`@src/a.py` means `src/a.py`, but `@types/node` is a name: what exists decides."""
    first = without_nul(path, "A path").partition("/")[0]
    if await _exists(sandbox, first):
        return False
    return first in ("@", "@~") or await _exists(sandbox, first[1:])


async def _exists(sandbox: Sandbox, path: str) -> bool:
    try:
        await sandbox.stat(path)
    except FileNotFoundError:
        return False
    return True

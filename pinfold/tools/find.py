"""`find`: the paths that match a glob."""

import os
import re

from pydantic import Field

from pinfold.core.tool import Arguments, Tool, ToolContext, ToolError, ToolResult
from pinfold.isolation import Sandbox
from pinfold.tools.listing import Listing
from pinfold.tools.paths import sandbox_path

_LISTING = Listing(1000, "resultLimitReached", "No files match.")


class FindArguments(Arguments):
    pattern: str = Field(description="A glob. With no slash, it matches names at any depth")
    path: str | None = None
    limit: int | None = Field(None, ge=1, description="Default 1000")


class Find(Tool):
    name = "find"
    description = "Find files and folders by name, except those that git ignores."
    accepts = FindArguments
    read_only = True

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def run(self, arguments: FindArguments, context: ToolContext) -> ToolResult:
        path = await sandbox_path(self._sandbox, arguments.path or "")
        glob = _relative(arguments.pattern, os.path.normpath(self._sandbox.cwd / path))
        limit = _LISTING.limit(arguments.limit, context)
        names = await self._sandbox.walk(path, glob=_smart_case(glob), limit=limit and limit + 1)
        return _LISTING.of_names(names, limit, context)


def _relative(glob: str, folder: str) -> str:
    """A glob that could never match must not look as if nothing did."""
    prefix = os.path.join(folder, "")
    if glob.startswith(prefix):
        return f"./{glob.removeprefix(prefix)}"
    if glob.startswith(("/", "../", "~/")):
        raise ToolError(f"The pattern leads out of {folder}. Name the folder to search in path.")
    return glob


def _smart_case(glob: str) -> str:
    """A glob with no capital letter matches either case, so `readme*` finds `README.md`."""
    if not glob.islower():
        return glob
    return re.sub(
        r"\\.|\[[^\[\]]*\]|([a-z])",
        lambda found: f"[{found[1]}{found[1].upper()}]" if found[1] else found[0],
        glob,
    )

"""`ls`: the names in a folder."""

from pydantic import Field

from pinfold.core.tool import Arguments, Tool, ToolContext, ToolResult
from pinfold.isolation import Sandbox
from pinfold.tools.listing import Listing
from pinfold.tools.paths import sandbox_path

_LISTING = Listing(500, "entryLimitReached", "The folder is empty.")


class LsArguments(Arguments):
    path: str | None = None
    limit: int | None = Field(None, ge=1, description="Default 500")


class Ls(Tool):
    name = "ls"
    description = "List a folder, dotfiles included. Folders end in a slash."
    accepts = LsArguments
    read_only = True

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def run(self, arguments: LsArguments, context: ToolContext) -> ToolResult:
        path = await sandbox_path(self._sandbox, arguments.path or "")
        names = await self._sandbox.list_dir(path)
        names.sort(key=lambda name: name.removesuffix("/").casefold())
        return _LISTING.of_names(names, _LISTING.limit(arguments.limit, context), context)

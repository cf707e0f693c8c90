"""Keeps `write` and `edit` away from some files.

A command can still change them. To stop that too, name them with `--allow-read`.
"""

from fnmatch import fnmatch

from pinfold.extensions import Block, Extension, ToolCallEvent

PROTECTED = (".env", ".env.*", ".git", "node_modules", "*.lock")


def setup(pinfold: Extension) -> None:
    @pinfold.on(ToolCallEvent)
    async def protect(event: ToolCallEvent) -> Block | None:
        if event.tool_name not in ("write", "edit"):
            return None
        path = await pinfold.real_path(event.input["path"])
        workspace = pinfold.sandbox.workspace
        names = path.relative_to(workspace).parts if path.is_relative_to(workspace) else ()
        if any(fnmatch(name.lower(), pattern) for name in names for pattern in PROTECTED):
            return Block(f"{path} is protected. Ask the user to change it.")
        return None

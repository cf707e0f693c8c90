"""Asks before a command that is hard to take back. With nobody there, the answer is no.

It catches accidents. A command can be spelt in ways that no pattern knows: the sandbox is what
holds then.
"""

import re

from pinfold.extensions import Block, Extension, ToolCallEvent

RISKY = re.compile(
    r"\brm\s(.*\s)?(-[a-z]*r|--recursive)|\bsudo\b|\bgit\s+(push|clean|reset\s+--hard)\b",
    re.IGNORECASE,
)


def setup(pinfold: Extension) -> None:
    @pinfold.on(ToolCallEvent)
    async def gate(event: ToolCallEvent) -> Block | None:
        if event.tool_name != "bash" or not RISKY.search(command := event.input["command"]):
            return None
        if await pinfold.ui.confirm("Run this command?", command):
            return None
        return Block("The user has not allowed this command.")

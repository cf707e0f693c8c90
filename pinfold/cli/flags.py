"""Flags that several commands share, beside those of the sandbox."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pinfold.locations import default_agent_dir

AgentDir = Annotated[
    Path | None,
    Option("--agent-dir", metavar="DIR", help="Settings, keys and sessions. Default: ~/.pinfold."),
]
Tools = Annotated[
    list[str] | None,
    Option("--tools", "-t", metavar="LIST", help="Only these tools; or +name,-name to adjust."),
]
ExcludeTools = Annotated[
    list[str] | None,
    Option("--exclude-tools", "-xt", metavar="LIST", help="Take these tools away."),
]
NoMcp = Annotated[bool, Option("--no-mcp", help="Start no MCP server.")]
MaxCost = Annotated[
    float | None, Option("--max-cost", metavar="DOLLARS", help="Stop once this much is spent.")
]


def taken_away(exclude_tools: list[str] | None, no_mcp: bool) -> list[str]:
    return [*(split_lists(exclude_tools) or ()), *["mcp__*"] * no_mcp]


def agent_folder(given: Path | None) -> Path:
    return given.expanduser().absolute() if given else default_agent_dir()


def split_lists(values: list[str] | None) -> list[str] | None:
    """The names in a flag that takes a comma-separated list and may be repeated."""
    if values is None:
        return None
    return [name.strip() for value in values for name in value.split(",") if name.strip()]

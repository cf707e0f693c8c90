"""What the user asks of an agent, by flags or through the SDK. The sandbox has its own options."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pinfold.core.model import ThinkingLevel
from pinfold.core.tool import Tool


class ToolChoice(NamedTuple):
    only: Sequence[str] | None = None
    """Names and `*` patterns that replace the default, or `+name` and `-name` that adjust it."""
    exclude: Sequence[str] = ()
    builtin: bool = True
    custom: Sequence[Tool] = ()


class LibraryChoice(NamedTuple):
    """Files and folders to load beside those that are found."""

    skills: Sequence[Path] = ()
    prompts: Sequence[Path] = ()
    themes: Sequence[Path] = ()
    undiscovered: Collection[str] = ()
    """Those of these three kinds that are not looked for."""


class AgentOptions(NamedTuple):
    model: str | None = None
    provider: str | None = None
    api_key: str | None = None
    thinking: ThinkingLevel | None = None
    scope: Sequence[str] | None = None
    tools: ToolChoice = ToolChoice()
    system_prompt: str | None = None
    append_system_prompt: Sequence[str] = ()
    context_files: bool = True
    library: LibraryChoice = LibraryChoice()
    session_dir: Path | None = None
    max_turns: int | None = None
    max_cost: float | None = None

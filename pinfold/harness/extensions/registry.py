"""What one set of extensions has registered. A reload makes a new one."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pinfold.core.messages import Json
from pinfold.core.model import Provider
from pinfold.core.session import CustomMessage
from pinfold.core.tool import Tool, ToolResult
from pinfold.harness.commands import Command
from pinfold.harness.extensions.sources import Source
from pinfold.isolation import Backend

if TYPE_CHECKING:
    from pinfold.harness.models.config import ProviderEntry

ToolRenderer = Callable[[Json, ToolResult | None, bool], object]
"""Takes a call's arguments, its result if it has one yet, and whether the view is expanded."""
MessageRenderer = Callable[[CustomMessage, bool], object]
"""Like a `ToolRenderer`, it gives plain text, a rich renderable, or None for the usual look."""


class Handler(NamedTuple):
    source: Source
    function: Callable[[Any], object]


class Shortcut(NamedTuple):
    key: str
    description: str
    run: Callable[[], Awaitable[None]]


class Flag(NamedTuple):
    help: str
    takes_value: bool


class Discovered(NamedTuple):
    """What `resources_discover` gave."""

    skill_paths: list[Path]
    prompt_paths: list[Path]
    theme_paths: list[Path]


class Registry:
    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.handlers: dict[str, list[Handler]] = {}
        self.tools: dict[str, Tool] = {}
        self.for_scripts: set[str] = set()
        """The tools that the model is not offered."""
        self.commands: dict[str, Command] = {}
        self.shortcuts: dict[str, Shortcut] = {}
        self.flags: dict[str, Flag] = {}
        self.providers: dict[str, tuple[ProviderEntry, Provider | None]] = {}
        self.backends: dict[str, Backend] = {}
        self.tool_renderers: dict[str, ToolRenderer] = {}
        self.message_renderers: dict[str, MessageRenderer] = {}
        self.discovered = Discovered([], [], [])
        self.owners: dict[str, Source] = {}
        """Who registered what, by a description such as `the tool todo`."""

"""The settings that shape the built-in tools."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pinfold.codemode import Limits


class ToolOptions(NamedTuple):
    shell_path: str | None = None
    """The program that `bash` runs, as the sandbox sees it. By default bash, else sh."""
    shell_command_prefix: str | None = None
    """Lines that `bash` runs before each command."""
    environment: Callable[[], Mapping[str, str]] = dict
    """Gives extra variables for a command. Asked each time, as the session and model change."""
    resize_images: bool = True
    engine: Path | None = None
    """Another copy of the pinned JavaScript engine."""
    script_limits: Limits | None = None

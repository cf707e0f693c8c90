"""The built-in `/commands`. Each is `async def NAME(app, argument)` in the module named here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

BUILT_IN = {
    "model": ("models", "Switch the model"),
    "thinking": ("models", "Set how hard it thinks"),
    "diff": ("changes", "Review what the run changed"),
    "undo": ("changes", "Revert what the run changed"),
    "redo": ("changes", "Put back what /undo reverted"),
    "sandbox": ("sandbox", "What the agent may touch"),
    "tree": ("tree", "Go back, or to another branch"),
    "new": ("sessions", "Start a new session"),
    "resume": ("sessions", "Go on with another session"),
    "fork": ("sessions", "A new session from an earlier prompt"),
    "clone": ("sessions", "A new session that copies this one"),
    "compact": ("sessions", "Summarise the older messages"),
    "name": ("sessions", "Name this session"),
    "session": ("sessions", "Its file, tokens and cost"),
    "export": ("sessions", "Write it as HTML or JSONL"),
    "import": ("sessions", "Go on in a copy of a session's file"),
    "copy": ("general", "Copy the last answer"),
    "login": ("login", "Save a provider's key"),
    "logout": ("login", "Remove a provider's key"),
    "settings": ("settings", "Theme, display and queues"),
    "trust": ("sandbox", "Decide what this project may load"),
    "mcp": ("general", "The MCP servers; reconnect, login or logout NAME"),
    "reload": ("general", "Read extensions, skills, themes and keys anew"),
    "hotkeys": ("general", "List the keys"),
    "quit": ("general", "Leave"),
}
KEYS = {
    "app.model.select": "/model",
    "app.message.copy": "/copy",
    "app.session.new": "/new",
    "app.session.tree": "/tree",
    "app.session.fork": "/fork",
    "app.session.resume": "/resume",
}
"""Actions that stand for a command."""


async def run_command(app: "App", name: str, argument: str) -> None:
    module = import_module(f"{__name__}.{BUILT_IN[name][0]}")
    await getattr(module, "import_" if name == "import" else name)(app, argument.strip())

"""`/copy`, `/mcp`, `/reload`, `/hotkeys` and `/quit`."""

from typing import TYPE_CHECKING

from pinfold.cli.console import printable
from pinfold.cli.tui.parts.blocks import Facts
from pinfold.cli.tui.parts.keymap import ACTIONS
from pinfold.cli.tui.programs import copy_text
from pinfold.errors import SetupError

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App


async def copy(app: "App", _: str) -> None:
    if not (text := app.agent.last_text):
        raise SetupError("There is no answer to copy yet.")
    # Pasted into a terminal, its controls would be obeyed there.
    await copy_text(app.display, app.agent.sandbox.plan, printable(text))
    app.display.note("Copied the last answer.", "success")


async def mcp(app: "App", arguments: str) -> None:
    command, _ = app.agent.commands.match("/mcp") or (None, "")
    if command and command.run:
        await command.run(arguments)
    else:
        app.display.note("No MCP server is set up. Add one with `pinfold mcp add`, then /reload.")


async def reload(app: "App", _: str) -> None:
    app.appearance.load()
    with app.display.working("Reloading"):
        await app.agent.reload()
    app.agent.models.reread_keys()
    app.load_themes()
    app.display.note("Reloaded.", "success")


async def hotkeys(app: "App", _: str) -> None:
    keys, shortcuts = app.display.keymap.keys, app.agent.extensions.registry.shortcuts
    rows = [(", ".join(keys[name]), f"{about} ({name})") for name, (_, about) in ACTIONS.items()]
    rows += [(key, shortcut.description) for key, shortcut in shortcuts.items()]
    app.display.add(Facts("Keys", rows))


async def quit(app: "App", _: str) -> None:
    app.display.quit()

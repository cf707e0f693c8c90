"""The servers as a person sees them, and the `/mcp` command."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from pinfold.errors import SetupError
from pinfold.harness.commands import Command
from pinfold.harness.mcp.server import Server
from pinfold.harness.ui import UI

if TYPE_CHECKING:
    from pinfold.harness.mcp.servers import Servers

_VERBS = ("reconnect", "login", "logout")
_USAGE = f"[{'|'.join(_VERBS)} NAME]"


def status_line(server: Server) -> str:
    state = f"Tools: {len(server.tools)}" if server.state == "connected" else server.detail
    return f"{server.name} ({server.scope}, {server.place}): {server.state}. {state}".rstrip()


def command(servers: "Servers", ui: UI) -> Command:
    return Command(
        "mcp",
        "Show the MCP servers, or reconnect or sign in to one",
        "extension",
        argument_hint=_USAGE,
        complete=partial(_completions, servers),
        run=partial(_run, servers, ui),
    )


def _completions(servers: Iterable[Server], typed: str) -> list[str]:
    lines = (f"{verb} {server.name}" for server in servers for verb in _VERBS)
    return [line for line in lines if line.startswith(typed)]


async def _run(servers: "Servers", ui: UI, arguments: str) -> None:
    try:
        match arguments.split():
            case []:
                lines = [*map(status_line, servers), *servers.faults]
                return ui.notify("\n".join(lines) or "mcp.json has no servers.")
            case ["reconnect", name]:
                await servers.get(name).reconnect()
            case ["login", name]:
                await servers.get(name).login(lambda url: ui.notify(f"To sign in, open {url}"))
            case ["logout", name]:
                await servers.get(name).logout()
            case _:
                raise SetupError(f"Usage: /mcp {_USAGE}")
        ui.notify(status_line(servers.get(name)))
    except SetupError as error:
        ui.notify(str(error), "error")

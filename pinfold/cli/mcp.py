"""`pinfold mcp`: manage the servers that Pinfold uses, or be one."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pinfold import jsonfile
from pinfold.cli import startup
from pinfold.cli.console import show, show_json, show_notice, tell
from pinfold.cli.extension_flags import ExtensibleCommand, extension_choice
from pinfold.cli.flags import (
    AgentDir,
    ExcludeTools,
    MaxCost,
    NoMcp,
    Tools,
    agent_folder,
    split_lists,
    taken_away,
)
from pinfold.cli.mcp_serve import serve_stdio
from pinfold.cli.sandbox_flags import with_sandbox_flags
from pinfold.cli.signals import run_until_signal
from pinfold.cli.trust_prompt import terminal_prompt
from pinfold.core.messages import Json
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.mcp import FILE
from pinfold.harness.mcp.config import SERVERS, checked, entries_in
from pinfold.harness.mcp.server import LOGIN_SECONDS, Server
from pinfold.harness.mcp.servers import Servers
from pinfold.harness.mcp.status import status_line
from pinfold.harness.opening import start_tools
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import SandboxOptions
from pinfold.harness.resources import read_resources
from pinfold.isolation import Notice, find_workspace
from pinfold.tools.mcp import PREFIX, folded, tool_names

app = typer.Typer(add_completion=False, rich_markup_mode=None, help=__doc__, no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME", show_default=False)]
Local = Annotated[bool, Option("--local", "-l", help="The project's file, not the user's.")]


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help)


@app.command()
def add(
    name: Name,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND ARGS...]", show_default=False)
    ] = None,
    url: Annotated[str | None, _text("--url", "URL", "A server over HTTP.")] = None,
    env: Annotated[list[str] | None, _text("--env", "KEY=VALUE", "Set a variable.")] = None,
    cwd: Annotated[str | None, _text("--cwd", "DIR", "Its working folder.")] = None,
    header: Annotated[list[str] | None, _text("--header", "KEY=VALUE", "Send a header.")] = None,
    token_variable: Annotated[
        str | None, _text("--bearer-token-env-var", "NAME", "Send this variable as the token.")
    ] = None,
    client_id: Annotated[str | None, _text("--oauth-client-id", "ID", "Your own client.")] = None,
    client_secret: Annotated[
        str | None, _text("--oauth-client-secret", "VALUE", "Its secret, best as '$NAME'.")
    ] = None,
    callback_port: Annotated[
        int | None, _text("--oauth-callback-port", "PORT", "The port of its redirect URI.")
    ] = None,
    exposure: Annotated[
        str | None, _text("--exposure", "MODE", "codemode (the default), direct or hidden.")
    ] = None,
    description: Annotated[str | None, _text("--description", "TEXT", "For the model.")] = None,
    sandboxed: Annotated[bool, Option("--sandboxed", help="Run it in the sandbox.")] = False,
    allow_under: Annotated[
        list[str] | None, _text("--allow-under", "MODE", "Start it under yolo, ci or read-only.")
    ] = None,
    local: Local = False,
    agent_dir: AgentDir = None,
) -> None:
    """Add a server to mcp.json, in place of any of that name. It is not started."""
    headers = _pairs("--header", header)
    if token_variable:
        headers["Authorization"] = f"Bearer ${{{token_variable}}}"
    oauth = {"clientId": client_id, "clientSecret": client_secret, "callbackPort": callback_port}
    program, *arguments = command or [""]
    local_part = {"command": program, "args": arguments, "env": _pairs("--env", env), "cwd": cwd}
    remote_part = {"url": url, "headers": headers, "oauth": _given(oauth)}
    if _given(local_part) and _given(remote_part):
        raise SetupError("Give a command with --env and --cwd, or a --url with its own flags.")
    about = {"exposure": exposure, "description": description}
    place = {"sandbox": sandboxed, "allowUnder": allow_under}
    fields = _given({**local_part, **remote_part, **about, **place})
    checked(name, fields, "Bad server")
    with _editing(agent_dir, local) as (path, servers):
        replaced = [known for known in servers if folded(known) == folded(name)]
        for known in replaced:
            del servers[known]
        servers[name] = fields
    tell(f"{'Replaced' if replaced else 'Added'} {name} in {path}. Check it: pinfold mcp list")


@app.command()
def remove(name: Name, local: Local = False, agent_dir: AgentDir = None) -> None:
    """Remove a server from mcp.json. Its sign-in is kept."""
    with _editing(agent_dir, local) as (path, servers):
        if name not in servers:
            hint = did_you_mean(name, servers) or ("" if local else " For a project's, add -l.")
            raise SetupError(f"{path} has no server {name!r}.{hint}")
        del servers[name]
    tell(f"Removed {name} from {path}.")


@app.command("list")
@with_sandbox_flags
def list_servers(
    sandbox_options: SandboxOptions,
    as_json: Annotated[bool, Option("--json", help="Print {servers, errors}.")] = False,
    agent_dir: AgentDir = None,
) -> None:
    """Connect as a run with these flags would, and show each server's state and tools."""

    async def work() -> bool:
        async with _servers(agent_dir, sandbox_options, "*") as servers:
            await servers.settle()
            if as_json:
                show_json({"servers": list(map(_as_json, servers)), "errors": servers.faults})
            else:
                _print_servers(servers)
            return not (servers.faults or any(server.trouble for server in servers.usable()))

    raise typer.Exit(0 if run_until_signal(work()) else 1)


@app.command()
@with_sandbox_flags
def login(
    name: Name,
    sandbox_options: SandboxOptions,
    timeout: Annotated[float, _text("--timeout", "SECONDS", "How long to wait.")] = LOGIN_SECONDS,
    agent_dir: AgentDir = None,
) -> None:
    """Sign in to a server with OAuth, in the browser."""

    async def work() -> bool:
        async with _servers(agent_dir, sandbox_options, name) as servers:
            server = servers.get(name)
            await server.login(lambda url: tell(f"To sign in, open {url}"), timeout)
            tell(f"Signed in. {status_line(server)}")
            return server.state in ("connected", "off")

    raise typer.Exit(0 if run_until_signal(work()) else 1)


@app.command()
@with_sandbox_flags
def logout(name: Name, sandbox_options: SandboxOptions, agent_dir: AgentDir = None) -> None:
    """Revoke and delete a server's tokens."""

    async def work() -> None:
        async with _servers(agent_dir, sandbox_options, None) as servers:
            was_signed_in = await servers.get(name).logout()
            tell(f"Signed out of {name}." if was_signed_in else f"{name} was not signed in.")

    run_until_signal(work())


@app.command(cls=ExtensibleCommand)
@with_sandbox_flags
def serve(
    context: typer.Context,
    sandbox_options: SandboxOptions,
    tools: Tools = None,
    exclude_tools: ExcludeTools = None,
    no_mcp: NoMcp = False,
    max_cost: MaxCost = None,
    agent_dir: AgentDir = None,
) -> None:
    """Give another agent the sandboxed codemode tool, over stdio. Needs no model."""
    choice = ToolChoice(split_lists(tools), taken_away(exclude_tools, no_mcp))
    folder, wanted = agent_folder(agent_dir), extension_choice(context)
    run_until_signal(serve_stdio(folder, sandbox_options, wanted, choice, max_cost))


@asynccontextmanager
async def _servers(
    agent_dir: Path | None, options: SandboxOptions, started: str | None
) -> AsyncIterator[Servers]:
    """`started` is the name of the one server to start, or `*`."""
    folder, plain = agent_folder(agent_dir), ExtensionChoice(discover=False)
    choice = ToolChoice([f"{PREFIX}{started}__*"] if started else [])
    with _project_folder() as cwd:
        extensions = await load_extensions(
            cwd, folder, options, show_notice, plain, ask=terminal_prompt()
        )
        async with start_tools(extensions, choice, _unless_about_servers) as toolbox:
            startup.finish()
            if toolbox.mcp is None:
                raise SetupError(f"There is no {folder / FILE}. Make one with `pinfold mcp add`.")
            yield toolbox.mcp


@contextmanager
def _project_folder() -> Iterator[Path]:
    """Home cannot be a workspace, but it is a natural place to sign in from."""
    if Path.home().resolve().is_relative_to(Path.cwd().resolve()):
        with TemporaryDirectory() as empty:
            yield Path(empty)
    else:
        yield Path.cwd()


def _unless_about_servers(notice: Notice) -> None:
    """These commands print each server's state themselves."""
    if "MCP" not in notice.message:
        show_notice(notice)


def _print_servers(servers: Servers) -> None:
    for server in servers:
        show(status_line(server))
        for name in _as_json(server)["tools"]:
            show(f"  {name}")
    for fault in servers.faults:
        tell(f"pinfold: {fault}")


def _as_json(server: Server) -> Json:
    about = {"name": server.name, "scope": server.scope, "place": server.place}
    names = tool_names(server.name, [tool.name for tool in server.tools])
    return {**about, "state": server.state, "detail": server.detail, "tools": names}


@contextmanager
def _editing(agent_dir: Path | None, local: bool) -> Iterator[tuple[Path, Json]]:
    """The file, and its servers to change."""
    folder = agent_folder(agent_dir)
    if not local:
        with jsonfile.edit(folder / FILE) as data:
            data[SERVERS] = entries_in(data, folder / FILE)
            yield folder / FILE, data[SERVERS]
        return
    cwd = Path.cwd().resolve()
    path = read_resources(find_workspace(cwd), cwd, folder).config / FILE
    # A sandboxed command may have planted it. And a lock file has no place in a project.
    if path.resolve() != path:
        raise SetupError(f"{path} leads elsewhere through a link. Edit it yourself.")
    data = jsonfile.read(path)
    data[SERVERS] = entries_in(data, path)
    yield path, data[SERVERS]
    path.parent.mkdir(exist_ok=True)
    mode = path.stat().st_mode if path.exists() else 0o644
    jsonfile.replace(path, data)
    os.chmod(path, mode)
    tell("The project's files have changed: review them, and run `pinfold trust`.")


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if not all(key and sign for key, sign, _ in pairs):
        raise SetupError(f"{flag} takes KEY=VALUE.")
    return {key: value for key, _, value in pairs}

"""`pinfold auth`: the keys in auth.json. No command here prints one."""

import asyncio
import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from pinfold import jsonfile
from pinfold.cli.console import show, tell
from pinfold.core.model import ProviderError
from pinfold.errors import SetupError
from pinfold.harness.models import Models, values
from pinfold.isolation.plan import find_workspace
from pinfold.locations import default_agent_dir

MAX_KEY_CHARS = 64 * 1024

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Manage providers' keys.",
)
Provider = Annotated[str, typer.Argument(help="An id from `pinfold auth list --all`.")]


@app.command()
def login(
    provider: Provider,
    command: Annotated[
        str | None, typer.Option(help="Save this shell command, which prints the key, instead.")
    ] = None,
) -> None:
    """Save a provider's key, which is asked for without echo or read from stdin."""
    folder = default_agent_dir()
    name = Models(folder).source(provider).name
    key = f"!{command.removeprefix('!')}" if command else literal_key(_read_key(name))
    save_key(folder, name, key)
    tell(f"Saved the key for {name} in {folder / 'auth.json'}.")


@app.command()
def logout(provider: Provider) -> None:
    """Remove a provider's entry from auth.json."""
    tell(remove_key(default_agent_dir(), provider))


@app.command("list")
def list_providers(
    every: Annotated[bool, typer.Option("--all", help="Also those that have no key.")] = False,
) -> None:
    """Show which providers have a key, and where each comes from."""
    sources = [source for source in Models(default_agent_dir()).sources() if every or source.key]
    width = max((len(source.name) for source in sources), default=0)
    for source in sources:
        state = source.obstacle or (
            f"key from {source.key.origin}" if source.key else "needs no key"
        )
        show(f"{source.name:{width}}  {state}")
    if not sources:
        tell("No provider has a key. `pinfold auth list --all` shows what each needs.")


@app.command()
def check(provider: Provider) -> None:
    """Exit with 0 if a provider's key and headers resolve, else 1. No request is sent."""
    source = Models(default_agent_dir()).source(provider)
    try:
        asyncio.run(source.access(None, find_workspace(Path.cwd())))
    except ProviderError as error:
        tell(str(error))
        show("not_ready")
        raise typer.Exit(1) from None
    show("ready")


def save_key(folder: Path, name: str, key: str) -> None:
    with jsonfile.edit(folder / "auth.json") as saved:
        entry = saved.get(name, {})
        if entry.get("type", "api_key") != "api_key":
            raise SetupError(
                f"auth.json holds Pi's sign-in for {name}, which a key would replace."
                f" If you mean to, run `pinfold auth logout {name}` first."
            )
        saved[name] = entry | {"type": "api_key", "key": key}


def remove_key(folder: Path, provider: str) -> str:
    """Returns what to tell the user."""
    with jsonfile.edit(folder / "auth.json") as saved:
        name = provider if provider in saved else Models(folder).source(provider).name
        removed = saved.pop(name, None) is not None
    return f"Removed {name} from auth.json." if removed else f"Nothing is saved for {name}."


def literal_key(typed: str) -> str:
    """A key as auth.json holds it."""
    key = typed.strip()
    if not (key and len(typed) < MAX_KEY_CHARS and values.fits_a_header(key)):
        raise SetupError("A key is one line of ASCII. Nothing was saved.")
    return values.literal(key)


def _read_key(provider: str) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(f"Key for {provider}: ")
    return sys.stdin.buffer.read(MAX_KEY_CHARS + 1).decode("utf-8-sig", "replace")

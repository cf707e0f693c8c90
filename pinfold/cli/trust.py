"""`pinfold trust`: saves, shows and forgets decisions about projects."""

from pathlib import Path
from typing import Annotated

import typer

from pinfold.cli.console import show
from pinfold.cli.trust_prompt import describe
from pinfold.errors import SetupError
from pinfold.harness.resources import read_resources
from pinfold.isolation import find_workspace
from pinfold.isolation.trust import TrustStore
from pinfold.locations import default_agent_dir

app = typer.Typer(add_completion=False, rich_markup_mode=None)

_STANDINGS = {
    "trusted": "Trusted.",
    "refused": "Not trusted, by a saved decision.",
    "undecided": "No decision is saved.",
    "changed": "Not trusted: the content is not what was trusted.",
    "voided": "Not trusted: a sandboxed run changed the content.",
}


@app.command()
def trust(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The project.")
    ] = Path(),
    parent: Annotated[
        bool, typer.Option("--parent", help="Decide for every project beside it too.")
    ] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Save a no.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Drop the saved decision.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Show what applies here.")] = False,
    list_all: Annotated[bool, typer.Option("--list", help="Show all saved decisions.")] = False,
) -> None:
    """Let a project's settings, system prompt files and code load, as they are now."""
    if deny + forget + status + list_all > 1:
        raise SetupError("Give only one of --deny, --forget, --status and --list.")
    agent_dir = default_agent_dir()
    store = TrustStore(agent_dir)
    if list_all:
        for path, trusted in sorted(store.decisions().items()):
            show(f"{'trusted' if trusted else 'denied':8}{path}")
        return

    folder = folder.resolve()
    request = read_resources(find_workspace(folder), folder, agent_dir).request
    target = request.folder.parent if parent else request.folder
    if forget:
        if not store.forget(target):
            raise SetupError(f"No decision is saved for {target}. See `pinfold trust --list`.")
        show(f"Forgot the decision for {target}.")
        return
    show(describe(request) if request.resources else f"{request.folder} has nothing to load.")
    if status:
        show(_STANDINGS[store.standing(request)])
    else:
        store.save(request, not deny, parent=parent)
        show(f"{'Denied' if deny else 'Trusted'}: {target}")

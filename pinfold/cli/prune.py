"""`pinfold prune`: removes what sandboxes have left behind."""

import typer

from pinfold.cli.console import show, tell
from pinfold.isolation import SandboxUnavailable
from pinfold.isolation.backends import docker
from pinfold.isolation.home import prune_homes

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def prune() -> None:
    """Remove dead containers, outdated images, and the sandbox homes of deleted workspaces.

    Running sandboxes, sessions and settings are left alone.
    """
    removed = [f"the sandbox home of {workspace}" for workspace in prune_homes()]
    try:
        removed += docker.prune()
    except SandboxUnavailable as error:
        tell(f"Docker was not pruned. {error}")
    show("\n".join(f"Removed {thing}" for thing in removed) or "Nothing to remove.")

"""`pinfold prune`: removes what sandboxes have left behind."""

from typing import Annotated

import typer

from pinfold.cli.console import show, tell
from pinfold.cli.flags import AgentDir, agent_folder
from pinfold.cli.signals import run_until_signal
from pinfold.harness.settings import user_settings
from pinfold.isolation import SandboxUnavailable
from pinfold.isolation.backends import docker
from pinfold.isolation.backends.kubernetes import KubernetesBackend
from pinfold.isolation.checkpoints import copies
from pinfold.isolation.home import prune_homes

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def prune(
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Remove all checkpoints, not only old ones.")
    ] = False,
    kubernetes: Annotated[
        bool, typer.Option("--kubernetes", help="Remove finished Jobs from the cluster too.")
    ] = False,
    agent_dir: AgentDir = None,
) -> None:
    """Remove dead containers, outdated images, old checkpoints, applied copies, and the sandbox
    homes of deleted workspaces.

    Running sandboxes, copies with changes, sessions and settings are left alone.
    """
    removed = [f"the sandbox home of {workspace}" for workspace in prune_homes()]
    limits = user_settings(agent_folder(agent_dir)).checkpoints.limits
    removed += copies.prune(
        agent_folder(agent_dir), limits._replace(runs=0) if checkpoints else limits
    )
    try:
        removed += docker.prune()
    except SandboxUnavailable as error:
        tell(f"Docker was not pruned. {error}")
    if kubernetes:
        removed += run_until_signal(KubernetesBackend().prune())
    show("\n".join(f"Removed {thing}" for thing in removed) or "Nothing to remove.")

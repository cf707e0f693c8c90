"""`pinfold undo`: reverts what a run changed."""

from typing import Annotated

import typer

from pinfold.cli.console import can_ask, confirm, tell
from pinfold.cli.flags import AgentDir
from pinfold.cli.history import (
    Conflicts,
    DryRun,
    RunId,
    Workspace,
    carry_out,
    find_history,
    show_plan,
)
from pinfold.isolation.checkpoints.restoring import plan_undo

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def undo(
    id: RunId = None,
    redo: Annotated[bool, typer.Option("--redo", help="Undo the last undo.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask after a kill.")] = False,
    dry_run: DryRun = False,
    on_conflict: Conflicts = "stop",
    workspace: Workspace = None,
    agent_dir: AgentDir = None,
) -> None:
    """Revert the last run, or the one with this ID. Repeat it to go further back."""
    history = find_history(workspace, agent_dir)
    restoration = plan_undo(history, id, redo=redo, choice=on_conflict)
    show_plan("Redo" if redo else "Undo", restoration)
    if dry_run:
        raise typer.Exit(int(restoration.is_blocked))
    if restoration.is_unsure and restoration.lines and not (yes or restoration.is_blocked):
        tell("Pinfold did not see where this run ended, so edits of your own may be among these.")
        if not (can_ask() and confirm("Revert them all?")):
            tell("Nothing was changed. To go ahead, add --yes.")
            raise typer.Exit(1)
    done = carry_out(history, restoration)
    tell(f"Done. `pinfold undo {done.id}` takes this back.")

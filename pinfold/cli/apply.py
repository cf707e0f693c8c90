"""`pinfold apply`: takes the changes of a private copy over into the workspace."""

from typing import Annotated

import typer

from pinfold.cli.console import tell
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
from pinfold.errors import SetupError
from pinfold.isolation.checkpoints import copies
from pinfold.isolation.checkpoints.restoring import pick_copy, plan_apply

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def apply(
    id: RunId = None,
    discard: Annotated[bool, typer.Option("--discard", help="Delete the copy instead.")] = False,
    dry_run: DryRun = False,
    on_conflict: Conflicts = "stop",
    workspace: Workspace = None,
    agent_dir: AgentDir = None,
) -> None:
    """Take over the files and commits of the newest private copy, or of the one with this ID."""
    history = find_history(workspace, agent_dir)
    if discard:
        if dry_run or not id:
            raise SetupError("--discard cannot be undone. Give it the copy's ID, and no --dry-run.")
        copies.discard(history, pick_copy(history.runs(), id))
        return
    restoration = plan_apply(history, id, on_conflict)
    show_plan("Apply", restoration)
    if dry_run:
        raise typer.Exit(int(restoration.is_blocked))
    done = carry_out(history, restoration)
    if restoration.left:
        (copy,) = done.flips
        folder = history.folder / "copies" / copy
        tell(f"What was left stays in {folder} until `pinfold apply --discard {copy}`.")
    tell("Done. `pinfold undo` takes this back.")

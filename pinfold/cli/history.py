"""What `diff`, `undo` and `apply` share."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinfold.cli.console import show, tell
from pinfold.cli.flags import agent_folder
from pinfold.harness.settings import user_settings
from pinfold.isolation import find_workspace
from pinfold.isolation.checkpoints.history import History
from pinfold.isolation.checkpoints.restoring import Restoration, execute
from pinfold.isolation.checkpoints.review import headline
from pinfold.isolation.checkpoints.runs import Run
from pinfold.isolation.checkpoints.store import store_folder

RunId = Annotated[str | None, typer.Argument(metavar="[ID]", show_default=False)]
Workspace = Annotated[
    Path | None,
    typer.Option("--workspace", "-C", metavar="DIR", help="Another one, even if it is deleted."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", "-n", help="Only show what would be done.")]
Conflicts = Annotated[
    Literal["stop", "keep", "overwrite"],
    typer.Option("--on-conflict", help="Change nothing, keep what is there, or replace files."),
]


def find_history(given: Path | None, agent_dir: Path | None) -> History:
    folder, agent_dir = (given or _working_folder()).resolve(), agent_folder(agent_dir)
    workspace = find_workspace(folder)
    # The run may have deleted the `.git` that marked its workspace, or made one.
    around = () if (workspace / ".git/HEAD").exists() else folder.parents
    known = (f for f in (workspace, folder, *around) if store_folder(agent_dir, f).exists())
    return History(next(known, workspace), agent_dir, user_settings(agent_dir).checkpoints.limits)


def show_plan(verb: str, restoration: Restoration) -> None:
    tell(f"{verb} {headline(restoration.runs[0])}")
    if text := restoration.describe():
        show(text)


def carry_out(history: History, restoration: Restoration) -> Run:
    done = execute(history, restoration)
    for warning in restoration.warnings:
        tell(f"pinfold: {warning}")
    return done


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        # The run has deleted it, but the shell remembers its name.
        os.chdir("/")
        return Path(os.environ.get("PWD", "/"))

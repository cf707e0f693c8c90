"""`pinfold diff`: what a run changed, or what a private copy holds."""

import sys
from typing import Annotated

import typer

from pinfold.cli.console import show, tell
from pinfold.cli.flags import AgentDir
from pinfold.cli.history import RunId, Workspace, find_history
from pinfold.errors import SetupError
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import pick
from pinfold.isolation.checkpoints.review import headline, latest_run, review

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def diff(
    id: RunId = None,
    stat: Annotated[bool, typer.Option("--stat", help="One line for each change.")] = False,
    patch: Annotated[bool, typer.Option("--patch", help="A patch for `git apply`.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the runs and copies.")] = False,
    workspace: Workspace = None,
    agent_dir: AgentDir = None,
) -> None:
    """Show what the last run or private copy changed, or the one with this ID."""
    if stat + patch + listing > 1:
        raise SetupError("Give only one of --stat, --patch and --list.")
    history = find_history(workspace, agent_dir)
    everything = history.runs()
    runs = [run for run in everything if run.place in ("", run.id)]
    if listing:
        for run in runs:
            show(headline(run))
        return
    try:
        run = pick(everything, id) if id else latest_run(runs)
    except CheckpointError as nothing:
        if id:
            raise
        tell(str(nothing))
        return
    tell(headline(run))
    text = review(history, run.id, "stat" if stat else "patch" if patch else "full")
    if text and sys.stdout.isatty():
        show(text.decode(errors="surrogateescape").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text)

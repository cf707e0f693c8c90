"""`pinfold install`."""

import os
from functools import partial
from typing import Annotated

import typer

from pinfold.cli.flags import AgentDir
from pinfold.cli.packages import Approve, Local, for_each, managing, report
from pinfold.harness.packages.entries import Entry
from pinfold.harness.packages.manager import Manager
from pinfold.harness.packages.sources import FORMS, Source, parse_source

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def install(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="[SOURCE]...", help=f"{FORMS}.")
    ] = None,
    local: Local = False,
    approve: Approve = False,
    agent_dir: AgentDir = None,
) -> None:
    """Install packages, pinned. With no SOURCE, fetch those that the settings list."""
    wanted = [parse_source(text, os.getcwd()) for text in sources or ()]
    with managing(agent_dir, local, needs_trust=not approve) as manager:
        if wanted:
            is_well = for_each(wanted, partial(_install, manager))
        else:
            if not (missing := manager.missing):
                report(f"Nothing is missing of what {manager.shelf.settings} lists.")
            is_well = for_each(missing, partial(_restore, manager))
    raise typer.Exit(0 if is_well else 1)


def _install(manager: Manager, source: Source) -> None:
    entry, holding = manager.install(source)
    copied = ["It was copied. Install it again when it changes."] * bool(entry.digest)
    report(f"Installed {entry.source}", [*holding.lines(), *copied])


def _restore(manager: Manager, entry: Entry) -> None:
    if entry.is_pinned:
        report(f"Installed {entry.source}", manager.restore(entry).lines())
    else:
        _install(manager, entry.source)

"""`pinfold update`."""

from functools import partial
from typing import Annotated

import typer

from pinfold.cli.flags import AgentDir
from pinfold.cli.packages import Approve, Local, for_each, managing, report
from pinfold.harness.packages.entries import Entry
from pinfold.harness.packages.manager import Manager

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def update(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SOURCE|NAME]...")] = None,
    local: Local = False,
    approve: Approve = False,
    agent_dir: AgentDir = None,
) -> None:
    """Pin packages to the newest version that fits what was asked for. With no name, all."""
    with managing(agent_dir, local, needs_trust=not approve) as manager:
        if not (entries := [manager.find(name) for name in names] if names else manager.entries):
            report(f"{manager.shelf.settings} lists no packages.")
        is_well = for_each(entries, partial(_update, manager, bool(names)))
    raise typer.Exit(0 if is_well else 1)


def _update(manager: Manager, is_named: bool, old: Entry) -> None:
    if old.source.kind == "path" and not is_named:
        # A sandbox may have worked in that folder, so its code is taken only when asked for.
        return report(f"Left {old.source} as it is. A path is updated only by name.")
    if old.is_pinned and not (old.follows or old.source.kind == "path"):
        return report(f"Left {old.source} as it is: that version was asked for.")
    new, holding = manager.install(old.follows or old.source)
    if manager.shelf.folder(new) == manager.shelf.folder(old):
        return report(f"{new.source} is up to date.")
    return report(f"Updated to {new.source}", holding.lines())

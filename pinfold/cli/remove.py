"""`pinfold remove`."""

from typing import Annotated

import typer

from pinfold.cli.flags import AgentDir
from pinfold.cli.packages import Local, managing, report

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="SOURCE|NAME...")],
    local: Local = False,
    agent_dir: AgentDir = None,
) -> None:
    """Drop packages from the settings, and delete Pinfold's copies. A path's own files stay."""
    with managing(agent_dir, local, needs_trust=False) as manager:
        for entry in [manager.find(name) for name in names]:
            manager.remove(entry)
            report(f"Removed {entry.source}")

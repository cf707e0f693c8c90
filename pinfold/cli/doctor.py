"""`pinfold doctor`: what works here, and proof that it confines."""

from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pinfold import __version__
from pinfold.cli.console import printable, show_json, tell
from pinfold.cli.signals import run_until_signal
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.settings import user_settings
from pinfold.isolation.backends import AUTOMATIC, backend_names
from pinfold.isolation.checkup import Checkup, check_up
from pinfold.isolation.probes import PROBES
from pinfold.locations import default_agent_dir

app = typer.Typer(add_completion=False, rich_markup_mode=None)

_CELLS = {
    "holds": Text("ok", "green"),
    "fails": Text("FAILS", "red"),
    "unproven": Text("unproven", "yellow"),
    "not needed": Text("no shell", "dim"),
}


@app.command()
def doctor(
    sandbox: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Check only this backend.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="Check containers with this image.")] = None,
    runtime: Annotated[str | None, typer.Option(help="Check containers with this runtime.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Show which sandboxes work here, and try their guarantees on canary files.

    Exits with 1 if a sandbox that starts breaks a guarantee, or one that you named is not green.
    """
    known = backend_names()
    for name in sandbox or ():
        if name not in known:
            raise SetupError(f"There is no sandbox {name!r}.{did_you_mean(name, known)}")
    settings = user_settings(default_agent_dir())
    # A cluster is shared and may cost money, so it is touched only when it is asked for.
    unasked = [name for name in known if name != "kubernetes" or name == settings.sandbox]
    checkups = run_until_signal(
        _check_each(sandbox or unasked, image or settings.image, runtime or settings.runtime)
    )
    working = [checkup.backend for checkup in checkups if checkup.problem is None]
    automatic = None if sandbox else next((name for name in AUTOMATIC if name in working), None)
    if as_json:
        backends = {checkup.backend: _as_json(checkup) for checkup in checkups}
        show_json({"version": __version__, "auto": automatic, "backends": backends})
    else:
        _show_report(checkups, automatic)
    judged = checkups if sandbox else [c for c in checkups if c.confines and c.problem is None]
    raise typer.Exit(0 if judged and all(checkup.is_green for checkup in judged) else 1)


async def _check_each(names: list[str], image: str | None, runtime: str | None) -> list[Checkup]:
    checkups = []
    for name in names:
        tell(f"Checking {name}...")
        container = (image, runtime) if name in ("docker", "kubernetes") else ()
        checkups.append(await check_up(name, *container))
    return checkups


def _as_json(checkup: Checkup) -> dict[str, Any]:
    return {
        "available": checkup.problem is None,
        "problem": checkup.problem,
        "green": checkup.is_green,
        "guarantees": {name: finding._asdict() for name, finding in checkup.findings.items()},
    }


def _show_report(checkups: list[Checkup], automatic: str | None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    working = [checkup for checkup in checkups if checkup.problem is None]
    if working:
        table = Table("Guarantee", *(checkup.backend for checkup in working), box=None)
        for probe in PROBES:
            table.add_row(probe.promise, *(_CELLS[c.findings[probe.name].verdict] for c in working))
        console.print(table, "")

    for checkup in checkups:
        if checkup.problem:
            summary, style = f"does not start. {checkup.problem}", "yellow"
        elif checkup.is_green:
            summary, style = "works, and confines.", "green"
        elif checkup.confines:
            summary, style = "starts, but does not keep every guarantee.", "red"
        else:
            summary, style = "works, with no boundary.", "red"
        console.print(Text.assemble((checkup.backend, style), ": ", printable(summary)))
        for name, finding in checkup.findings.items():
            if checkup.confines and finding.verdict in ("fails", "unproven"):
                console.print(printable(f"  {name}: {finding.detail}"))
    if automatic:
        console.print(f"\nWith no --sandbox, Pinfold uses {automatic}.")

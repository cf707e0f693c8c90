"""`pinfold list`."""

from collections.abc import Iterator
from pathlib import Path

import typer

from pinfold.cli.flags import AgentDir, agent_folder
from pinfold.cli.packages import Local, report
from pinfold.errors import SetupError
from pinfold.harness.packages.entries import Entry
from pinfold.harness.packages.listing import inventory
from pinfold.harness.packages.manager import Manager
from pinfold.harness.packages.settings_files import ProjectsFile, SettingsFile, UsersFile
from pinfold.isolation import find_workspace

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command()
def list_packages(local: Local = False, agent_dir: AgentDir = None) -> None:
    """Show your packages and this project's, and what each holds."""
    cwd, agent_dir = Path.cwd().resolve(), agent_folder(agent_dir)
    workspace = find_workspace(cwd)
    users, projects = UsersFile(agent_dir), ProjectsFile(cwd, workspace, agent_dir)
    sections: dict[str, SettingsFile] = {}
    if not local and users.packages():
        sections["Yours"] = users
    if projects.packages():
        trust = "" if projects.is_trusted() else ", not loaded until `pinfold trust`"
        sections[f"The project's{trust}"] = projects
    for title, file in sections.items():
        report(f"{title} ({file.shelf.settings}):", _lines(file, Manager(file, cwd, workspace)))
    if not sections:
        report("No packages. Add one with `pinfold install SOURCE`.")


def _lines(file: SettingsFile, manager: Manager) -> Iterator[str]:
    for raw in file.packages():
        try:
            entry = file.shelf.read(raw)
            yield f"{entry.source}{f' (follows {entry.follows})' if entry.follows else ''}"
            yield from (f"  {line}" for line in _details(manager, entry))
        except SetupError as error:
            yield f"  {error}"


def _details(manager: Manager, entry: Entry) -> Iterator[str]:
    if (package := manager.locate(entry)) is None:
        yield f"not installed: run `pinfold install{manager.shelf.flag}`"
    else:
        yield f"in {package.folder}"
        yield from inventory(package).lines()

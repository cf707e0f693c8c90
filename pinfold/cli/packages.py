"""What `pinfold install`, `remove`, `update` and `list` share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from pinfold.cli.console import printable, show, tell
from pinfold.cli.flags import agent_folder
from pinfold.errors import SetupError
from pinfold.harness.packages.manager import Manager, exclusive
from pinfold.harness.packages.programs import InstallError
from pinfold.harness.packages.settings_files import ProjectsFile, UsersFile
from pinfold.isolation import find_workspace

T = TypeVar("T")
Local = Annotated[bool, typer.Option("--local", "-l", help="For this project, not for you.")]
Approve = Annotated[
    bool, typer.Option("--approve", "-a", help="With -l: go on in a project that is not trusted.")
]


@contextmanager
def managing(given_dir: Path | None, local: bool, *, needs_trust: bool) -> Iterator[Manager]:
    cwd, agent_dir = Path.cwd().resolve(), agent_folder(given_dir)
    workspace = find_workspace(cwd)
    with exclusive(agent_dir, lambda: tell("pinfold: Waiting for another install to finish.")):
        if not local:
            yield Manager(UsersFile(agent_dir), cwd, workspace)
            return
        file = ProjectsFile(cwd, workspace, agent_dir)
        if file.is_users:
            raise SetupError("This folder is no project. Leave out -l, or change to a project.")
        if needs_trust and not file.is_trusted():
            raise SetupError("The project is not trusted. Review it and run `pinfold trust`.")
        yield Manager(file, cwd, workspace)
        if file.has_saved_trust:
            tell("pinfold: The project is now trusted: these packages are all that it loads.")


def for_each(items: Iterable[T], work: Callable[[T], None]) -> bool:
    """One that fails does not hold up the others. Tells whether all went well."""
    is_well = True
    for item in items:
        try:
            work(item)
        except InstallError as error:
            tell(f"pinfold: {error}")
            is_well = False
    return is_well


def report(headline: str, details: Iterable[str] = ()) -> None:
    """A package's names may hold anything, so each stays on its line."""
    for line in (headline, *(f"  {detail}" for detail in details)):
        show(printable(line).replace("\n", "\\n"))

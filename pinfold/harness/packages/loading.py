"""Finds the packages that the settings list. It never fetches one."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pinfold.errors import SetupError
from pinfold.harness.extensions.entry_points import PackagePath
from pinfold.harness.extensions.sources import Finder, Source
from pinfold.harness.packages.contents import Package, Receipt
from pinfold.harness.packages.entries import KINDS, Entry, Raw, Shelf
from pinfold.harness.project import Project
from pinfold.harness.trees import Disk, exposed

Warn = Callable[[str], None]


def locate(shelf: Shelf, entry: Entry, workspace: Path, disk: Disk) -> Package | None:
    """Our copy, else a path's own folder or Pi's copy; None if it is not installed.

    Raises `SetupError` if it is there but cannot be used.
    """
    stored = shelf.folder(entry)
    if receipt := Receipt.read(stored):
        return Package(entry, shelf.scope, os.path.realpath(stored), disk, receipt)
    if (path := _elsewhere(shelf, entry)) is None or not os.path.lexists(path):
        return None
    reachable = disk if shelf.scope == "user" else disk.within(str(workspace), "the workspace")
    try:
        node = reachable.node(path)
    except OSError as error:
        raise SetupError(f"Cannot use {path}. {error.strerror}.") from None
    if not node.is_folder:
        raise SetupError(f"{path} is a single file. If it is Python: pinfold install {path}")
    return Package(entry, shelf.scope, node.real, disk)


def _elsewhere(shelf: Shelf, entry: Entry) -> str | None:
    source = entry.source
    if entry.is_in_place:
        return source.location
    if source.kind == "npm":
        return f"{shelf.base}/npm/node_modules/{source.name}"
    return f"{shelf.base}/git/{source.repository}" if source.kind == "git" else None


def packages_of(
    project: Project, users: Sequence[Raw], projects: Sequence[Raw], disk: Disk, warn: Warn
) -> list[Package]:
    """The project's and then the user's. Of one package in both, the project's entry holds."""
    packages: dict[str, Package] = {}
    adjusting: dict[str, Entry] = {}
    for shelf, raws in (
        (Shelf("project", project.resources.config, project.agent_dir), projects),
        (Shelf("user", project.agent_dir, project.agent_dir), users),
    ):
        for raw in raws:
            try:
                entry = shelf.read(raw)
                identity = entry.source.identity
                if shelf.scope == "project" and entry.rest.get("autoload") is False:
                    adjusting[identity] = entry
                elif identity not in packages:
                    packages[identity] = _required(shelf, entry, project.workspace, disk)
                    _report_unloaded_code(shelf, packages[identity], warn)
            except SetupError as error:
                warn(f"Skipped a package. {error}")
    for identity in adjusting.keys() & packages.keys():
        filters = adjusting[identity].rest
        packages[identity].adjustments = {kind: filters.get(kind, ()) for kind in KINDS}
    _report_disagreements(packages.values(), warn)
    return [*packages.values()]


def add_extensions(finder: Finder, shelf: Shelf, raws: Iterable[Raw]) -> None:
    """Only code in our store runs. `packages_of` reports what is wrong with an entry."""
    disk = Disk(exposed(finder.workspace))
    for raw in raws:
        try:
            entry = shelf.read(raw)
            package = locate(shelf, entry, finder.workspace, disk)
        except SetupError:
            continue
        if package is None and shelf.scope == "user" and (entry.has_wheels or entry.digest):
            # It may hold a guard, and a new version of Python must not quietly switch that off.
            raise SetupError(f"{_absence(shelf, entry)} Or start with --no-extensions.")
        # The user's copy of a package is running by the time that a project names it.
        if package is None or entry.source.identity in finder.packages:
            continue
        finder.packages.add(entry.source.identity)
        python, javascript = package.extensions(lambda path, reason: None)
        finder.javascript += [f"{package.name}/{os.path.basename(path)}" for path in javascript]
        if package.receipt and (python or package.entry_points):
            # Last on the path, so that whatever Pinfold imports stays Pinfold's own.
            libraries = [
                PackagePath(f"{package.folder}/{each}") for each in package.receipt.libraries
            ]
            sys.path += [library for library in libraries if library not in sys.path]
            for path in python:
                finder.add(Path(path), shelf.scope, package=package.name)
            finder.sources += [
                Source(name, shelf.scope, entry=target, package=package.name)
                for name, target in package.entry_points.items()
            ]


def _required(shelf: Shelf, entry: Entry, workspace: Path, disk: Disk) -> Package:
    if package := locate(shelf, entry, workspace, disk):
        return package
    raise SetupError(_absence(shelf, entry))


def _absence(shelf: Shelf, entry: Entry) -> str:
    if entry.is_in_place:
        return f"{entry.source} does not exist. Drop it with `pinfold remove{shelf.flag}`."
    return f"{entry.source} is not installed. Run `pinfold install{shelf.flag}`."


def _report_disagreements(packages: Iterable[Package], warn: Warn) -> None:
    """An install for the user cannot know of every project, so this much is left for the start."""
    first: dict[str, tuple[str, str]] = {}
    for package in packages:
        for pin in package.entry.dependencies:
            other, other_pin = first.setdefault(pin.partition("==")[0], (package.name, pin))
            if other_pin != pin:
                warn(
                    f"{other} has {other_pin} and {package.name} has {pin}, but both get one of "
                    f"them. To make them agree: pinfold update -l {other}"
                )


def _report_unloaded_code(shelf: Shelf, package: Package, warn: Warn) -> None:
    if not package.receipt and package.extensions(lambda path, reason: None)[0]:
        warn(
            f"Skipped the Python code of {package.name}, which runs only from a pinned copy. "
            f"Review it, then: pinfold install{shelf.flag} {package.entry.source}"
        )

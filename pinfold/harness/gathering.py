"""Collects skills, templates and themes from every place that has them, in order of precedence."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pinfold import jsonfile, locations
from pinfold.errors import SetupError
from pinfold.harness.discovery import (
    Found,
    Kind,
    Origin,
    Search,
    absolute,
    is_skill_file,
    overrides,
    selector,
)
from pinfold.harness.extensions import Extensions
from pinfold.harness.front_matter import FrontMatter
from pinfold.harness.options import LibraryChoice
from pinfold.harness.settings import Settings, user_settings
from pinfold.harness.skills import MAX_DESCRIPTION, MAX_NAME, Skill, read_skill
from pinfold.harness.trees import Disk, Snapshot, exposed, holds
from pinfold.isolation import Notice
from pinfold.isolation.plan import Notify, named_path

if TYPE_CHECKING:
    from pinfold.harness.packages.contents import Package
    from pinfold.harness.templates import Template

Named = TypeVar("Named", Skill, "Template")

MAX_WARNINGS = 20


class Gathering:
    def __init__(self, extensions: Extensions, choice: LibraryChoice, notify: Notify) -> None:
        self._project = project = extensions.project
        self._discovered, self._choice, self._notify = extensions.discovered, choice, notify
        allowed = (named_path(name, project.cwd) for name in project.policy.allow_write)
        self._writable = [*exposed(project.workspace), *map(os.path.realpath, allowed)]
        self._disk = Disk(self._writable)
        self._front_matter = FrontMatter(locations.cache_dir() / "front-matter.json")
        self._warnings: dict[str, None] = {}

        self._users, self._projects = project.settings, Settings()
        if content := project.trusted_file("settings.json"):
            source = project.resources.config / "settings.json"
            self._users = user_settings(project.agent_dir)
            self._projects = jsonfile.validate(Settings, _lists(content, source), source)

    def skills(self) -> list[Skill]:
        named = {absolute(str(path), str(self._project.cwd)) for path in self._choice.skills}

        def read(file: Found) -> Skill | None:
            return read_skill(file, self._front_matter, required=file.path in named)

        skills = self._first_of_each_name(self.files("skills"), read)
        for skill in skills:
            if len(skill.name) > MAX_NAME:
                self._warn(f"The name in {skill.file.path} is over {MAX_NAME} characters.")
            if len(skill.description) > MAX_DESCRIPTION and skill.is_listed:
                cut = f"The model sees the first {MAX_DESCRIPTION:,} characters"
                self._warn(f"The description in {skill.file.path} is too long. {cut}.")
        return skills

    def templates(self) -> list["Template"]:
        if not (files := self.files("prompts")):
            return []
        from pinfold.harness.templates import read_template

        return self._first_of_each_name(files, lambda f: read_template(f, self._front_matter))

    def files(self, kind: Kind) -> list[Found]:
        """A file that several links or settings lead to counts once."""
        found = [*self._given(kind)]
        if kind not in self._choice.undiscovered:
            found += [*self._of_project(kind), *self._of_user(kind)]
            found += [file for each in self._packages for file in each.files(kind, self._skip)]
            found += self._of_extensions(kind)
        unique: dict[str, Found] = {}
        for file in found:
            unique.setdefault(file.node.real, file)
        return [*unique.values()]

    def readable(self, skills: Sequence[Skill]) -> list[str]:
        """The least that a sandbox must be shown for these skills to work."""
        own = os.path.realpath(self._project.agent_dir)
        private = [own, os.path.realpath(Path.home()), *self._writable]
        places: dict[str, None] = {}
        for skill in skills:
            file, dedicated = skill.location, skill.file.origin.dedicated
            if dedicated in places and holds(dedicated, file):
                continue
            # The agent folder is hidden even within a writable folder. The deepest one decides.
            around = [folder for folder in (own, *self._writable) if holds(folder, file)]
            if max(around, key=len, default=own) != own:
                continue
            folders = [dedicated, os.path.dirname(file) if is_skill_file(file) else None]
            fitting = (f for f in folders if f and holds(f, file))
            places[next((f for f in fitting if not any(holds(f, p) for p in private)), file)] = None
        return [*places]

    def finish(self) -> None:
        self._front_matter.save()
        messages = [*self._warnings]
        if more := messages[MAX_WARNINGS:]:
            messages[MAX_WARNINGS:] = [f"There are {len(more)} more such faults."]
        for message in messages:
            self._notify(Notice("warning", message))

    def _given(self, kind: Kind) -> Iterator[Found]:
        for given in getattr(self._choice, kind):
            path = absolute(str(given), str(self._project.cwd))
            try:
                self._disk.node(path)
            except OSError as error:
                raise SetupError(f"Cannot load {kind} from {path}. {error.strerror}.") from None
            yield from Search(self._disk, Origin("temporary"), self._skip).files(kind, path)

    def _of_project(self, kind: Kind) -> list[Found]:
        project, origin = self._project, Origin("project")
        if not project.loads_text:
            return []
        base, entries = str(project.resources.config), getattr(self._projects, kind) or ()
        present = [str(path) for path in project.resources.present if path.name == kind]
        in_snapshot = Search(self._snapshot, origin, self._skip_unless_reported)
        workspace = self._disk.within(str(project.workspace), "the workspace")
        on_disk = Search(workspace, origin, self._skip)
        found: list[Found] = []
        for path in on_disk.paths(entries, base):
            is_read = any(holds(folder, path) for folder in present) and path in self._snapshot
            found += (in_snapshot if is_read else on_disk).files(kind, path)
        for path in filter(self._snapshot.__contains__, present):
            is_own = path == f"{base}/{kind}"
            found += (
                in_snapshot.files(kind, path, nested=False)
                if is_own
                else in_snapshot.shared_skills(path)
            )
        return _selected(found, entries, base)

    def _of_user(self, kind: Kind) -> list[Found]:
        base, entries = str(self._project.agent_dir), getattr(self._users, kind) or ()
        listed = Search(self._disk, Origin("user"), self._skip)
        found = [file for path in listed.paths(entries, base) for file in listed.files(kind, path)]
        if os.path.lexists(own := f"{base}/{kind}"):
            found += self._dedicated(own).files(kind, own, nested=False)
        found = _selected(found, entries, base)
        if kind == "skills" and os.path.lexists(shared := f"{Path.home()}/.agents/skills"):
            # Pi writes the overrides for these relative to `.agents`.
            skills = self._dedicated(shared).shared_skills(shared)
            found += _selected(skills, entries, os.path.dirname(shared))
        return found

    def _of_extensions(self, kind: Kind) -> Iterator[Found]:
        search = Search(self._disk, Origin("temporary"), self._skip)
        for path in getattr(self._discovered, f"{kind.removesuffix('s')}_paths"):
            yield from search.files(kind, os.path.abspath(path))

    def _dedicated(self, folder: str) -> Search:
        return Search(self._disk, Origin("user", dedicated=os.path.realpath(folder)), self._skip)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._project.resources)

    @cached_property
    def _packages(self) -> Sequence["Package"]:
        users, projects = self._users.packages, self._projects.packages
        if not (users or projects):
            return ()
        from pinfold.harness.packages.loading import packages_of

        return packages_of(self._project, users or (), projects or (), self._disk, self._warn)

    def _first_of_each_name(
        self, files: Iterable[Found], read: Callable[[Found], Named | None]
    ) -> list[Named]:
        by_name: dict[str, Named] = {}
        for file in files:
            try:
                item = read(file)
            except OSError as error:
                self._skip(file.path, error.strerror or str(error))
                continue
            if item and (first := by_name.setdefault(item.name, item)) is not item:
                self._skip(file.path, f"The name {item.name} is taken by {first.file.path}")
        return list(by_name.values())

    def _skip_unless_reported(self, path: str, reason: str) -> None:
        if not (self._project.trusted and Path(path) in self._project.resources.unread):
            self._skip(path, reason)

    def _skip(self, path: str, reason: str) -> None:
        self._warn(f"Skipped {path}. {reason}.")

    def _warn(self, message: str) -> None:
        self._warnings[message] = None


def _lists(content: bytes, source: Path) -> jsonfile.Json:
    """The settings that add to the user's, rather than replace them."""
    settings = jsonfile.parse(content, source)
    return {key: settings.get(key) for key in ("skills", "prompts", "themes", "packages")}


def _selected(found: list[Found], entries: Iterable[str], base: str) -> list[Found]:
    selects = selector(overrides(entries), base)
    return [file for file in found if selects(file.path)]

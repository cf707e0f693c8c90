"""The skills, templates and themes of one run. One that has none imports little more than this."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.harness.commands import Command
from pinfold.harness.options import LibraryChoice
from pinfold.harness.resources import TEXT
from pinfold.isolation import Notice, Plan
from pinfold.isolation.paths import access_to, is_within
from pinfold.isolation.plan import Notify, listing

if TYPE_CHECKING:
    from pinfold.harness.discovery import Found
    from pinfold.harness.extensions import Extensions
    from pinfold.harness.skills import Skill
    from pinfold.harness.templates import Template


class Library:
    """Made before the sandbox, which must show `readable`; then `fit` to the sandbox's plan."""

    def __init__(self, extensions: "Extensions", choice: LibraryChoice, notify: Notify) -> None:
        self._extensions, self._choice, self._notify = extensions, choice, notify
        self.skills: Sequence[Skill] = ()
        self.templates: Sequence[Template] = ()
        self.themes: Sequence[Found] = ()
        """In order of precedence."""
        self.readable: Sequence[str] = ()
        """Real paths outside the workspace that hold the skills' files."""
        self.listing = ""
        """What the system prompt says of the skills."""
        self._load()

    def commands(self) -> Iterator[Command]:
        yield from (template.command for template in self.templates)
        yield from (skill.command for skill in self.skills)

    def fit(self, plan: Plan, cause: str = "The policy keeps them from the sandbox") -> None:
        """Leave out what the policy hides: it must not reach the model by this road either."""
        if not (self.skills or self.templates):
            return
        from pinfold.harness import skills

        can_see = _visibility(plan)
        if unseen := [skill for skill in self.skills if not can_see(skill.location)]:
            names = listing((Path(skill.name) for skill in unseen), plan.workspace)
            self._notify(Notice("warning", f"Left out the skills {names}. {cause}."))
            self.skills = [skill for skill in self.skills if can_see(skill.location)]
        own = self._extensions.project.agent_dir.resolve()
        self.templates = [
            template
            for template in self.templates
            if is_within(real := Path(template.file.node.real), own)
            or access_to(plan.paths, real) != "hide"
        ]
        self.listing = skills.listing(self.skills)

    def reload(self, plan: Plan) -> None:
        self._load()
        self.fit(plan, "This sandbox cannot see them. If they are new, restart Pinfold")

    def _load(self) -> None:
        self.skills, self.templates, self.themes, self.readable, self.listing = (), (), (), (), ""
        if self._may_have_any():
            from pinfold.harness.gathering import Gathering

            found = Gathering(self._extensions, self._choice, self._notify)
            self.skills, self.templates = found.skills(), found.templates()
            self.themes, self.readable = found.files("themes"), found.readable(self.skills)
            found.finish()

    def _may_have_any(self) -> bool:
        project, choice = self._extensions.project, self._choice
        settings = project.settings
        named = (choice.skills, choice.prompts, choice.themes, *self._extensions.discovered)
        listed = (settings.skills, settings.prompts, settings.themes, settings.packages)
        folders = [Path.home() / ".agents/skills", *(project.agent_dir / name for name in TEXT)]
        return (
            any(named)
            # A project's empty list stands over the user's in the merged settings.
            or any(each is not None for each in listed)
            or any(path.name in TEXT for path in project.resources.present)
            or any(map(os.path.lexists, folders))
        )


def skill_files(extensions: "Extensions") -> Sequence[str]:
    """For a command with no model, whose sandbox shows what an agent's would."""
    return Library(
        extensions, LibraryChoice(undiscovered=("prompts", "themes")), lambda _: None
    ).readable


def _visibility(plan: Plan) -> Callable[[str], bool]:
    """`access_to` for many paths at once."""
    rules = {str(path): access for path, access in plan.paths.items()}

    def can_see(path: str) -> bool:
        while path and path not in rules:
            path = path.rpartition("/")[0]
        access = rules.get(path or "/")
        return access != "hide" if access else not plan.is_confined

    return can_see

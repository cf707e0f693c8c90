"""Says what a package would load."""

import os
from typing import NamedTuple

from pinfold import locations
from pinfold.harness.front_matter import FrontMatter
from pinfold.harness.packages.contents import Package
from pinfold.harness.skills import read_skill


class Inventory(NamedTuple):
    extensions: list[str]
    skills: list[str]
    prompts: list[str]
    themes: list[str]
    javascript: list[str]
    faults: list[str]

    @property
    def is_empty(self) -> bool:
        return not (
            self.extensions or self.skills or self.prompts or self.themes or self.javascript
        )

    def lines(self) -> list[str]:
        groups = {
            "extensions (they run outside the sandbox)": self.extensions,
            "skills": self.skills,
            "prompts": self.prompts,
            "themes": self.themes,
            "skipped, since they are TypeScript or JavaScript": self.javascript,
        }
        return [
            f"{what}: {', '.join(names)}" for what, names in groups.items() if names
        ] + self.faults


def inventory(package: Package) -> Inventory:
    faults, skills = [], []
    front_matter = FrontMatter(locations.cache_dir() / "front-matter.json")

    def skip(path: str, reason: str) -> None:
        faults.append(f"Skipped {os.path.relpath(path, package.folder)}. {reason}.")

    for file in package.files("skills", skip):
        try:
            if skill := read_skill(file, front_matter, required=False):
                skills.append(skill.name)
        except OSError as error:
            skip(file.path, error.strerror or str(error))
    python, javascript = package.extensions(skip)
    return Inventory(
        [*map(_stem, python), *package.entry_points],
        skills,
        [_stem(file.path) for file in package.files("prompts", skip)],
        [_stem(file.path) for file in package.files("themes", skip)],
        [*map(os.path.basename, javascript)],
        faults,
    )


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]

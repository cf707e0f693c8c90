"""Skills in the agentskills.io format: what the model is told of them, and `/skill:name`."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pinfold.errors import SetupError
from pinfold.harness.commands import Command
from pinfold.harness.discovery import Found, is_skill_file
from pinfold.harness.front_matter import FrontMatter, split

MAX_NAME = 64
MAX_DESCRIPTION = 1024

INTRODUCTION = (
    "A skill holds instructions for one kind of task. When the task fits a description below, "
    "first read that skill's file. The paths in it start at the file's folder."
)
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


class Skill(NamedTuple):
    name: str
    description: str
    file: Found
    is_listed: bool
    """Whether the model is told of it. If not, only `/skill:name` brings it in."""

    @property
    def location(self) -> str:
        """The real path, since the links that lead to it need not exist in a sandbox."""
        return self.file.node.real

    @property
    def command(self) -> Command:
        scope, package, _ = self.file.origin
        name, path = f"skill:{self.name}", Path(self.file.path)
        return Command(name, self.description, "skill", path, scope, package, expand=self.expand)

    def expand(self, request: str) -> str:
        """The whole skill, and then what the user typed after its name."""
        try:
            _, body = split(self.file.read())
        except OSError as error:
            raise SetupError(f"Cannot read {self.file.path}. {error.strerror}.") from None
        folder = _escaped(os.path.dirname(self.location))
        head = f'<skill name="{_quoted(self.name)}" location="{_quoted(self.location)}">'
        block = f"{head}\nIts relative paths start at {folder}.\n\n{body}\n</skill>"
        return f"{block}\n\n{request}" if request else block


def read_skill(file: Found, front_matter: FrontMatter, *, required: bool) -> Skill | None:
    """Raises `OSError` if it is broken. A loose Markdown file may simply be no skill."""
    is_declared = is_skill_file(file.path)
    try:
        header, _ = split(file.read())
        fields = front_matter.fields(header)
        if not header:
            fault = "Line 1 must be ---, then come name and description, and another --- line"
            raise OSError(errno.EINVAL, fault)
        if not (description := fields.get("description")):
            raise OSError(errno.EINVAL, "The front matter from line 1 has no description. Add one")
    except OSError:
        if is_declared or required:
            raise
        return None
    folder, file_name = os.path.split(file.path)
    name = fields.get("name") or (os.path.basename(folder) if is_declared else file_name[:-3])
    # A command's name is one word.
    name = "-".join(_UNPRINTABLE.sub(" ", name).split())
    is_listed = fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on")
    return Skill(name, " ".join(description.split()), file, is_listed)


def listing(skills: Iterable[Skill]) -> str:
    """The part of the system prompt. It is sorted, so that a provider's cache goes on matching."""
    lines = sorted(
        f'<skill name="{_quoted(skill.name)}" file="{_quoted(skill.location)}">'
        f"{_escaped(skill.description[:MAX_DESCRIPTION])}</skill>"
        for skill in skills
        if skill.is_listed
    )
    return "\n".join([INTRODUCTION, "<skills>", *lines, "</skills>"]) if lines else ""


def _escaped(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda c: f"&#{ord(c[0])};", text)


def _quoted(text: str) -> str:
    return _escaped(text).replace('"', "&quot;")

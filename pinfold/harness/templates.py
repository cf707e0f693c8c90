"""Prompt templates: Markdown files that become `/name` commands, with Pi's argument syntax."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pinfold.harness.commands import Command
from pinfold.harness.discovery import Found
from pinfold.harness.front_matter import FrontMatter, split

_SUMMARY_CHARACTERS = 60
# A quote counts only at the start of an argument, and only if it is closed.
_ARGUMENT = r"""(?s)(["'])((?:\\\1|(?!\1).)*+)\1(\S*)|\S+"""
_PLACEHOLDER = r"""(?x) \$ (?:
      (?P<plain> [0-9]+ | @ | ARGUMENTS )
    | \{ (?P<target> [0-9]+ | @ | ARGUMENTS ) :- (?P<default> [^}]*+ ) \}
    | \{ @: (?P<first> [0-9]+ ) (?: : (?P<count> [0-9]+ ) )? \}
)"""
_SIMPLE_PLACEHOLDER = r"\$(?P<plain>[0-9]+|@|ARGUMENTS)"


class Template(NamedTuple):
    name: str
    description: str
    argument_hint: str
    body: str
    file: Found

    @property
    def command(self) -> Command:
        scope, package, _ = self.file.origin
        path, hint = Path(self.file.path), self.argument_hint
        return Command(
            self.name, self.description, "prompt", path, scope, package, hint, expand=self.expand
        )

    def expand(self, arguments: str) -> str:
        return substitute(self.body, split_arguments(arguments))


def read_template(file: Found, front_matter: FrontMatter) -> Template:
    """Raises `OSError` if it is broken."""
    header, body = split(file.read())
    fields = front_matter.fields(header)
    name = "-".join(os.path.splitext(os.path.basename(file.path))[0].split())
    summary = body.partition("\n")[0]
    if len(summary) > _SUMMARY_CHARACTERS:
        summary = f"{summary[:_SUMMARY_CHARACTERS]}..."
    description = " ".join((fields.get("description") or summary).split())
    return Template(name, description, fields.get("argument-hint", ""), body, file)


def split_arguments(text: str) -> list[str]:
    return [
        found[2].replace(f"\\{found[1]}", found[1]) + found[3] if found[1] else found[0]
        for found in re.finditer(_ARGUMENT, text)
    ]


def substitute(body: str, arguments: Sequence[str]) -> str:
    """Fill in the placeholders, in one pass: what an argument or a default holds stays text."""

    def value(name: str) -> str:
        if not name.isdigit():
            return " ".join(arguments)
        return arguments[_number(name) - 1] if 0 < _number(name) <= len(arguments) else ""

    def fill(found: re.Match[str]) -> str:
        if found["plain"]:
            return value(found["plain"])
        if found["target"]:
            return value(found["target"]) or found["default"]
        chosen = arguments[max(_number(found["first"]) - 1, 0) :]
        return " ".join(chosen[: _number(found["count"])] if found["count"] else chosen)

    # Past the last brace no `${` is closed, and seeking the end of each would take quadratic time.
    end = body.rfind("}") + 1
    return re.sub(_PLACEHOLDER, fill, body[:end]) + re.sub(_SIMPLE_PLACEHOLDER, fill, body[end:])


def _number(digits: str) -> int:
    """Python refuses to convert thousands of digits, and nine are past any argument."""
    return int(digits.lstrip("0")[:9] or "0")

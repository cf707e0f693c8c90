"""Slash commands, wherever they come from."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pinfold.errors import SetupError, did_you_mean

Scope = Literal["user", "project", "temporary"]


class Command(NamedTuple):
    """Has either `run` or `expand`. Each is given the text after the name."""

    name: str
    """Without the slash."""
    description: str
    source: Literal["extension", "prompt", "skill"]
    path: Path | None = None
    scope: Scope = "user"
    package: str | None = None
    argument_hint: str = ""
    complete: Callable[[str], Sequence[str]] | None = None
    """From the arguments so far, what they might become."""
    run: Callable[[str], Awaitable[None]] | None = None
    """Does the command's work. The model hears nothing of it."""
    expand: Callable[[str], str] | None = None
    """Gives the message to send in the line's place. May raise `SetupError`."""


class Commands:
    """Of two with one name, the one from the earlier provider holds."""

    def __init__(self) -> None:
        self.providers: list[Callable[[], Iterable[Command]]] = []
        """Each is asked whenever commands are needed, so a reload has nothing to update here."""

    def __iter__(self) -> Iterator[Command]:
        found: dict[str, Command] = {}
        for provide in self.providers:
            for command in provide():
                found.setdefault(command.name, command)
        return iter(found.values())

    def match(self, line: str) -> tuple[Command, str] | None:
        """The command that a line calls, and its arguments. Any other line is a message."""
        if not line.startswith("/"):
            return None
        word, *rest = line.split(maxsplit=1)
        command = next((each for each in self if each.name == word[1:]), None)
        return command and (command, "".join(rest).strip())

    def expanded(self, line: str) -> str:
        """The message for a line that calls a skill or a template; any other line as it is."""
        command, arguments = self.match(line) or (None, "")
        if command is None and line.startswith("/skill:"):
            name = line.split()[0]
            skills = (f"/{each.name}" for each in self if each.source == "skill")
            raise SetupError(f"There is no {name}.{did_you_mean(name, skills)}")
        return command.expand(arguments) if command and command.expand else line

"""Completes `/commands` and `@files`. Names come through the sandbox, so hidden ones stay so."""

import asyncio
import heapq
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from pinfold.cli.tui.parts.composer import Completions
from pinfold.cli.tui.parts.menu import Choice
from pinfold.harness.agent import Agent
from pinfold.isolation import SandboxLost, SandboxUnavailable

MAX_FILES = 100_000
MAX_CHOICES = 50
FRESH_SECONDS = 5


class Completer:
    """Files are listed in the background. `on_listed` is called when there is more to offer."""

    def __init__(
        self, agent: Agent, built_in: Sequence[Choice], on_listed: Callable[[], None]
    ) -> None:
        self._agent, self._built_in, self._on_listed = agent, built_in, on_listed
        self._files: list[tuple[str, str]] = []
        """Each in lower case, and as it is."""
        self._listed_at = -float(FRESH_SECONDS)
        self.listing: asyncio.Task[None] | None = None

    def __call__(self, before: str, asked: bool) -> Completions | None:
        if re.fullmatch(r"/[^\s/]*", before):
            return self._commands(before)
        if mention := re.search(r'(?<!\S)@("[^"\n]*|[^\s"]*)\Z', before[-500:]):
            return self._paths(mention[0], "@")
        if "\n" not in before and (called := self._agent.commands.match(before)):
            command, arguments = called
            if command.complete:
                options = command.complete(arguments)
                return Completions(len(arguments), [Choice(each, each) for each in options])
        word = re.search(r'("[^"\n]*|[^\s"!]*)\Z', before[-500:])
        return self._paths(word[0], "") if asked and word else None

    def _commands(self, typed: str) -> Completions:
        added = [
            Choice(f"/{each.name} ", f"/{each.name}", f"{each.argument_hint} {each.description}")
            for each in self._agent.commands
            if each.source != "skill" or self._agent.project.settings.enable_skill_commands
        ]
        word, found = typed[1:].lower(), dict[str, Choice]()
        for choice in (*self._built_in, *added):
            if word in choice.label.lower():
                found.setdefault(choice.label, choice)
        # The exact name first, then those that start so.
        ranked = sorted(
            found.values(), key=lambda c: (c.label != typed, not c.label.startswith(typed))
        )
        return Completions(len(typed), ranked, submits=True)

    def _paths(self, typed: str, sign: str) -> Completions:
        is_idle = self.listing is None or self.listing.done()
        if is_idle and time.monotonic() - self._listed_at > FRESH_SECONDS:
            self.listing = asyncio.create_task(self._list_files())
        names = best_paths(self._files, typed.removeprefix(sign).removeprefix('"'))
        return Completions(len(typed), [Choice(sign + _quoted(name), name) for name in names])

    async def _list_files(self) -> None:
        # The model's next call, too, will meet a broken sandbox, and that is reported.
        with suppress(OSError, SandboxLost, SandboxUnavailable):
            names = await self._agent.sandbox.walk(limit=MAX_FILES)
            self._files = [(name.lower(), name) for name in names]
        self._listed_at = time.monotonic()
        self._on_listed()


def best_paths(files: Sequence[tuple[str, str]], query: str) -> list[str]:
    """Paths that start so, then names that do, then any that hold the letters in order."""
    query = query.lower().removeprefix("./")
    found = [pair for pair in files if query in pair[0] and pair[0] != query.rstrip("/") + "/"]
    if not found:
        letters = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, query)))
        found = [pair for pair in files if letters.match(pair[0]) and pair[0] != query]

    def rank(pair: tuple[str, str]) -> tuple[bool, bool, int, str]:
        path = pair[0].rstrip("/")
        starts_name = path.rpartition("/")[2].startswith(query)
        return not path.startswith(query), not starts_name, path.count("/"), path

    return [name for _, name in heapq.nsmallest(MAX_CHOICES, found, key=rank)]


def _quoted(name: str) -> str:
    """A folder is left open, to be gone on with."""
    if " " in name:
        return f'"{name}' if name.endswith("/") else f'"{name}" '
    return name if name.endswith("/") else f"{name} "

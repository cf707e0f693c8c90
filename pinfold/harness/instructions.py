"""The files that shape the system prompt: context files, SYSTEM.md and APPEND_SYSTEM.md."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pinfold.errors import SetupError
from pinfold.harness import files
from pinfold.harness.options import AgentOptions
from pinfold.harness.project import Project
from pinfold.isolation import Notice, Plan

MAX_BYTES = 1 << 20
CONTEXT_NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
"""A folder gives the first of these that it has, in any letter case."""


class Instructions(NamedTuple):
    replacement: str | None = None
    """Stands in for Pinfold's own guidance."""
    additions: Sequence[str] = ()
    context: Sequence[tuple[Path, str]] = ()


def load_instructions(project: Project, plan: Plan, options: AgentOptions) -> Instructions:
    addition = _prompt_file(project, "APPEND_SYSTEM.md")
    return Instructions(
        options.system_prompt or _prompt_file(project, "SYSTEM.md"),
        list(filter(None, [addition, *options.append_system_prompt])),
        _context_files(project.agent_dir, plan) if options.context_files else [],
    )


def _context_files(agent_dir: Path, plan: Plan) -> list[tuple[Path, str]]:
    """The agent folder's, then those from the root down to the working folder.

    One that cannot be read, or must not be, is left out with a warning.
    """
    found = []
    for folder in dict.fromkeys([agent_dir, *reversed(plan.cwd.parents), plan.cwd]):
        for path in _present(folder, CONTEXT_NAMES):
            try:
                if folder != agent_dir:
                    files.refuse_hidden(path, plan)
                found.append((path, files.read_text(path, plan.workspace, MAX_BYTES).strip()))
                break
            except OSError as error:
                plan.notify(Notice("warning", f"Left out {path}. {error.strerror}."))
    return [(path, text) for path, text in found if text]


def _prompt_file(project: Project, name: str) -> str | None:
    """The text of a trusted project's file of that name, else of the agent folder's."""
    path = project.resources.config / name
    try:
        if (content := project.trusted_file(name)) is not None:
            return files.decode(content).strip() or None
        for path in _present(project.agent_dir, [name]):
            return files.read_text(path, project.workspace, MAX_BYTES).strip() or None
    except OSError as error:
        raise SetupError(f"Cannot use {path}. {error.strerror}.") from None
    return None


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    ranks = {name.lower(): rank for rank, name in enumerate(names)}
    try:
        present = [name for name in os.listdir(folder) if name.lower() in ranks]
    except OSError:
        return []
    present.sort(key=lambda name: (ranks[name.lower()], name not in names, name))
    return [folder / name for name in present]

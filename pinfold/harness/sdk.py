"""`open_agent`: the whole harness, for a Python program."""

import logging
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from pinfold.core.model import ThinkingLevel
from pinfold.core.session import Session
from pinfold.core.tool import Tool
from pinfold.errors import SetupError
from pinfold.harness.agent import Agent
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.extensions.sources import Setup
from pinfold.harness.function_tool import FunctionTool, ToolFunction
from pinfold.harness.opening import start_agent
from pinfold.harness.options import AgentOptions, LibraryChoice, ToolChoice
from pinfold.harness.project import SandboxOptions
from pinfold.harness.sessions import SessionFolder
from pinfold.harness.ui import UI
from pinfold.isolation import Backend, Notice, Policy
from pinfold.isolation.plan import Notify
from pinfold.isolation.trust import TrustDecider
from pinfold.locations import default_agent_dir

StrPath = str | os.PathLike[str]


def log_notice(notice: Notice) -> None:
    level = logging.INFO if notice.kind == "progress" else logging.WARNING
    logging.getLogger("pinfold").log(level, "%r", notice.message)


@asynccontextmanager
async def open_agent(
    cwd: StrPath = ".",
    *,
    model: str | None = None,
    thinking: ThinkingLevel | None = None,
    api_key: str | None = None,
    sandbox: str | Backend | None = None,
    image: str | None = None,
    runtime: str | None = None,
    policy: Policy | None = None,
    copy: bool = False,
    trust: bool | TrustDecider | None = None,
    tools: Sequence[Tool | ToolFunction] | Mapping[str, ToolFunction] = (),
    only_tools: Sequence[str] | None = None,
    exclude_tools: Sequence[str] = (),
    extensions: Sequence[StrPath | Setup] = (),
    discover_extensions: bool = True,
    extension_flags: Mapping[str, bool | str] | None = None,
    ui: UI | None = None,
    skills: Sequence[StrPath] = (),
    prompt_templates: Sequence[StrPath] = (),
    discover_skills: bool = True,
    discover_prompt_templates: bool = True,
    system_prompt: str | None = None,
    append_system_prompt: str | None = None,
    context_files: bool = True,
    session: StrPath | bool = True,
    session_dir: StrPath | None = None,
    agent_dir: StrPath | None = None,
    max_turns: int | None = None,
    max_cost: float | None = None,
    notify: Notify = log_notice,
) -> AsyncIterator[Agent]:
    """Open an agent with a sandbox of its own. When the block ends, so does all that it runs.

    What is not given comes from the settings, as on the command line. `tools` are your own, and
    run in this process, outside the sandbox. `session` is a path or an id to resume, True for a
    new one, or False for one that is not saved. `extensions` are paths or `setup` functions,
    and their dialogs go to `ui`; nobody else is ever prompted. Raises `SetupError`,
    `SessionError` or `SandboxUnavailable` before any request. See docs/sdk.md.
    """
    if isinstance(only_tools, str) or isinstance(exclude_tools, str):
        raise TypeError("only_tools and exclude_tools are lists of names.")
    if isinstance(extensions, str):
        raise TypeError("extensions is a list of paths and functions.")
    if isinstance(skills, str) or isinstance(prompt_templates, str):
        raise TypeError("skills and prompt_templates are lists of paths.")
    undiscovered = ["skills"] * (not discover_skills) + ["prompts"] * (
        not discover_prompt_templates
    )
    options = AgentOptions(
        model=model,
        api_key=api_key,
        thinking=thinking,
        tools=ToolChoice(only_tools, exclude_tools, custom=_as_tools(tools)),
        system_prompt=system_prompt,
        append_system_prompt=[append_system_prompt] if append_system_prompt else [],
        context_files=context_files,
        library=LibraryChoice(
            [*map(Path, skills)], [*map(Path, prompt_templates)], (), undiscovered
        ),
        session_dir=Path(session_dir) if session_dir else None,
        max_turns=max_turns,
        max_cost=max_cost,
    )
    approve = trust if isinstance(trust, bool) else None
    given = [each if callable(each) else Path(each) for each in extensions]
    loaded = await load_extensions(
        Path(cwd).expanduser(),
        Path(agent_dir).expanduser().absolute() if agent_dir else default_agent_dir(),
        SandboxOptions(
            sandbox, image, runtime, policy=policy or Policy(), approve=approve, copy=copy
        ),
        notify,
        ExtensionChoice(given, discover_extensions, extension_flags or {}),
        ui=ui,
        deciders=[trust] if callable(trust) else [],
    )
    opener = partial(_open_session, session, loaded.project.cwd)
    async with start_agent(loaded, options, opener, notify) as agent:
        yield agent


def _open_session(wanted: StrPath | bool, cwd: Path, folder: SessionFolder) -> Session:
    if isinstance(wanted, bool):
        return folder.create() if wanted else Session.create(cwd)
    return folder.open(wanted if isinstance(wanted, str) else str(cwd / wanted))


def _as_tools(given: Sequence[Tool | ToolFunction] | Mapping[str, ToolFunction]) -> list[Tool]:
    if isinstance(given, Mapping):
        return [FunctionTool(function, name=name) for name, function in given.items()]
    tools = [tool if isinstance(tool, Tool) else FunctionTool(tool) for tool in given]
    names = [tool.name for tool in tools]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise SetupError(f"Two tools are named {repeated[0]!r}. Use FunctionTool(f, name=...).")
    return tools

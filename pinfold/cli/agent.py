"""`pinfold [@file...] [message...]`: the agent itself."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from pinfold import __version__
from pinfold.cli import COMMANDS, oneshot, startup
from pinfold.cli.console import can_ask, results_only, show, show_notice
from pinfold.cli.extension_flags import ExtensibleCommand, extension_choice
from pinfold.cli.flags import (
    AgentDir,
    ExcludeTools,
    MaxCost,
    NoMcp,
    Tools,
    agent_folder,
    split_lists,
    taken_away,
)
from pinfold.cli.prompts import build_prompts, text_or_file
from pinfold.cli.sandbox_flags import with_sandbox_flags
from pinfold.cli.session_flags import SessionFlags
from pinfold.cli.signals import run_until_signal
from pinfold.cli.stdin import read_piped
from pinfold.cli.trust_prompt import terminal_prompt
from pinfold.core.model import ThinkingLevel
from pinfold.core.session import Session
from pinfold.errors import SetupError
from pinfold.harness.agent import Agent
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.models import Models
from pinfold.harness.opening import start_agent
from pinfold.harness.options import AgentOptions, LibraryChoice, ToolChoice
from pinfold.harness.project import SandboxOptions
from pinfold.harness.sessions import SessionFolder
from pinfold.harness.trust import AskTrust
from pinfold.harness.ui import UI
from pinfold.isolation.plan import Notify

Mode = Literal["text", "json", "rpc"]
Opening = Callable[..., AbstractAsyncContextManager[Agent]]
"""Takes the `ui` for extensions, if somebody is there."""

# Pi's clients pass these. Each turns off something that Pinfold does not do in the first place.
ACCEPTED = ("--offline", "--verbose")
EPILOG = "\b\nCommands:\n" + "\n".join(f"  {name:<8}{about}" for name, about in COMMANDS.items())

app = typer.Typer(add_completion=False, rich_markup_mode=None)


def _value(names: str, metavar: str, help: str, **limits: Any) -> Any:
    return Option(*names.split(), metavar=metavar, help=help, **limits)


def _switch(names: str, help: str) -> Any:
    return Option(*names.split(), help=help)


@app.command(
    cls=ExtensibleCommand, epilog=EPILOG, context_settings={"help_option_names": ["-h", "--help"]}
)
@with_sandbox_flags
def main(
    context: typer.Context,
    sandbox_options: SandboxOptions,
    words: Annotated[list[str] | None, Argument(metavar="@FILE|MESSAGE", hidden=True)] = None,
    print_mode: Annotated[bool, _switch("--print -p", "Print the last answer and exit.")] = False,
    mode: Annotated[
        Mode, _value("--mode", "text|json|rpc", "json prints every event; rpc also takes commands.")
    ] = "text",
    model: Annotated[str | None, _value("--model", "[PROVIDER/]ID[:LEVEL]", "The model.")] = None,
    provider: Annotated[str | None, _value("--provider", "NAME", "The model's provider.")] = None,
    api_key: Annotated[str | None, _value("--api-key", "KEY", "Its key, for this run.")] = None,
    thinking: Annotated[
        ThinkingLevel | None,
        _value("--thinking", "LEVEL", "off, minimal, low, medium, high, xhigh or max."),
    ] = None,
    scope: Annotated[
        list[str] | None, _value("--models", "PATTERNS", "Choose among these models only.")
    ] = None,
    list_models: Annotated[
        bool, _switch("--list-models", "List the models, or those that match a word.")
    ] = False,
    max_turns: Annotated[
        int | None, _value("--max-turns", "N", "Stop after this many answers.")
    ] = None,
    max_cost: MaxCost = None,
    latest: Annotated[bool, _switch("--continue -c", "Continue the latest session.")] = False,
    pick: Annotated[bool, _switch("--resume -r", "Pick a session from a list.")] = False,
    session: Annotated[str | None, _value("--session", "PATH|ID", "Continue that session.")] = None,
    session_id: Annotated[
        str | None, _value("--session-id", "ID", "Continue or start the session of this id.")
    ] = None,
    fork: Annotated[str | None, _value("--fork", "PATH|ID", "Continue in a copy of it.")] = None,
    no_session: Annotated[bool, _switch("--no-session", "Save no session.")] = False,
    session_dir: Annotated[Path | None, _value("--session-dir", "DIR", "Keep them here.")] = None,
    name: Annotated[str | None, _value("--name -n", "NAME", "Name the session.")] = None,
    export: Annotated[
        Path | None, _value("--export", "FILE [PAGE]", "Write a session as an HTML page.")
    ] = None,
    tools: Tools = None,
    exclude_tools: ExcludeTools = None,
    no_mcp: NoMcp = False,
    no_builtin: Annotated[bool, _switch("--no-builtin-tools -nbt", "No built-in tools.")] = False,
    no_tools: Annotated[bool, _switch("--no-tools -nt", "No tools at all.")] = False,
    system_prompt: Annotated[
        str | None, _value("--system-prompt", "TEXT|FILE", "Replace Pinfold's guidance.")
    ] = None,
    additions: Annotated[
        list[str] | None, _value("--append-system-prompt", "TEXT|FILE", "Add to it.")
    ] = None,
    no_context: Annotated[
        bool, _switch("--no-context-files -nc", "Read no AGENTS.md or CLAUDE.md.")
    ] = False,
    skills: Annotated[
        list[Path] | None, _value("--skill", "PATH", "Load skills from there.")
    ] = None,
    templates: Annotated[
        list[Path] | None, _value("--prompt-template", "PATH", "Load templates from there.")
    ] = None,
    themes: Annotated[
        list[Path] | None, _value("--theme", "PATH", "Load themes from there.")
    ] = None,
    no_skills: Annotated[bool, _switch("--no-skills -ns", "Look for no other skills.")] = False,
    no_templates: Annotated[
        bool, _switch("--no-prompt-templates -np", "Look for no other templates.")
    ] = False,
    no_themes: Annotated[bool, _switch("--no-themes", "Look for no other themes.")] = False,
    tui_mode: Annotated[
        Literal["regular", "fullscreen"] | None,
        _value("--tui-mode", "regular|fullscreen", "How the terminal interface draws."),
    ] = None,
    use_theme: Annotated[str | None, _value("--use-theme", "NAME", "Its theme, this time.")] = None,
    agent_dir: AgentDir = None,
    version: Annotated[bool, _switch("--version -v", "Print the version.")] = False,
    accepted: Annotated[bool, Option(*ACCEPTED, hidden=True)] = False,
) -> None:
    """A coding agent whose tools run in a sandbox. Messages run in turn; piped input and each
    @FILE, which may be an image, go with the first."""
    words, agent_dir = words or [], agent_folder(agent_dir)
    choice = extension_choice(context)
    if version:
        return show(__version__)
    if list_models:
        return run_until_signal(_list_models(agent_dir, sandbox_options, choice, " ".join(words)))
    if export:
        return _export(export, words)
    is_plain = not print_mode and mode == "text"
    if is_plain and words and words[0] in COMMANDS:
        raise SetupError(f"Put the flags after the command's name: pinfold {words[0]} FLAGS...")

    session_flags = SessionFlags(latest, pick, session, fork, no_session, session_id)
    session_flags.check()
    only = split_lists(tools)
    undiscovered = ["skills"] * no_skills + ["prompts"] * no_templates + ["themes"] * no_themes
    options = AgentOptions(
        model=model,
        provider=provider,
        api_key=api_key,
        thinking=thinking,
        scope=split_lists(scope),
        tools=ToolChoice(
            only=(only or []) if no_tools else only,
            exclude=taken_away(exclude_tools, no_mcp),
            builtin=not (no_builtin or no_tools),
        ),
        system_prompt=system_prompt,
        append_system_prompt=additions or (),
        context_files=not no_context,
        library=LibraryChoice(skills or (), templates or (), themes or (), undiscovered),
        session_dir=session_dir,
        max_turns=max_turns,
        max_cost=max_cost,
    )
    opener = partial(_open, agent_dir, choice, options, name)
    if is_plain and sys.stdin.isatty() and sys.stdout.isatty():
        from pinfold.cli.tui.launch import Launch, interact

        looks = {"tuiMode": tui_mode, "theme": use_theme}
        launch = Launch(opener, agent_dir, sandbox_options, session_flags, words, looks)
        raise typer.Exit(run_until_signal(interact(launch, context.obj)))
    may_ask = mode == "text" and can_ask() and not (sandbox_options.ci or sandbox_options.yolo)
    ask = terminal_prompt() if may_ask else None
    opening = partial(opener, sandbox_options, session_flags, may_ask=may_ask, ask=ask)
    work = _serve(opening, words) if mode == "rpc" else _run(opening, mode, *_take_input(words))
    raise typer.Exit(run_until_signal(work))


def _take_input(words: list[str]) -> tuple[list[str], str]:
    messages = [word for word in words if word != "-" and word.strip()]
    required = "-" in words or not (messages or os.isatty(0))
    piped = read_piped(required=required).decode("utf-8-sig", "replace")
    if not (messages or piped.strip()):
        raise SetupError('There is no prompt. Give one, as in: pinfold -p "Explain this project"')
    return messages, piped


async def _run(opening: Opening, mode: Mode, words: Sequence[str], piped: str) -> int:
    with results_only():
        async with opening() as agent:
            resize = agent.project.settings.images.auto_resize
            prompts = await build_prompts(
                words, piped, agent.sandbox.plan, resize, agent.commands.expanded
            )
            present = oneshot.print_events if mode == "json" else oneshot.print_answer
            return await present(agent, prompts)


async def _serve(opening: Opening, words: Sequence[str]) -> int:
    from pinfold.cli.rpc import Server, open_channel

    if words:
        raise SetupError("--mode rpc takes no message or @file. Send it in a `prompt` command.")
    async with open_channel() as channel:
        server = Server(channel)
        async with opening(server.ui) as agent:
            await server.serve(agent)
    return 0


@asynccontextmanager
async def _open(
    agent_dir: Path,
    choice: ExtensionChoice,
    options: AgentOptions,
    name: str | None,
    sandbox_options: SandboxOptions,
    session_flags: SessionFlags,
    ui: UI | None = None,
    *,
    may_ask: bool = False,
    ask: AskTrust | None = None,
    notify: Notify = show_notice,
    on_session: Callable[[Session], None] = lambda session: None,
) -> AsyncIterator[Agent]:
    extensions = await load_extensions(
        Path.cwd(), agent_dir, sandbox_options, notify, choice, ui=ui, ask=ask
    )
    project = extensions.project
    read = partial(text_or_file, cwd=project.cwd, workspace=project.workspace)
    options = options._replace(
        system_prompt=options.system_prompt and read(options.system_prompt),
        append_system_prompt=[*map(read, options.append_system_prompt)],
    )

    def open_session(folder: SessionFolder) -> Session:
        on_session(session := session_flags.open(project.cwd, may_ask, folder))
        return session

    async with start_agent(extensions, options, open_session, notify) as agent:
        if name is not None:
            agent.set_name(name)
        startup.finish()
        yield agent


async def _list_models(
    agent_dir: Path, options: SandboxOptions, choice: ExtensionChoice, search: str
) -> None:
    from pinfold.cli.model_list import print_models

    models = Models(agent_dir)
    with results_only():
        extensions = await load_extensions(Path.cwd(), agent_dir, options, show_notice, choice)
    models.extend(extensions.registry.providers, None)
    print_models(models, search or None)


def _export(source: Path, words: list[str]) -> None:
    from pinfold.harness.export import export_html

    if len(words) > 1:
        raise SetupError("--export takes a session file and, if you like, the page to write.")
    with Session.open(source, read_only=True) as session:
        show(str(export_html(session, Path(words[0]) if words else None)))

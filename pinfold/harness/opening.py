"""Puts an agent together, and takes it apart again."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from pathlib import Path

from pinfold.codemode import ToolFunction
from pinfold.core.budget import Budget
from pinfold.core.messages import Json, Usage
from pinfold.core.session import Session
from pinfold.harness.agent import Agent
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.copies import tie_of
from pinfold.harness.extensions import Extensions
from pinfold.harness.instructions import load_instructions
from pinfold.harness.library import Library, skill_files
from pinfold.harness.mcp import Purpose, connected_servers, mcp_command
from pinfold.harness.models import Models
from pinfold.harness.notices import Notices
from pinfold.harness.options import AgentOptions, ToolChoice
from pinfold.harness.project import Project, open_project_sandbox
from pinfold.harness.sessions import SessionFolder, read_context
from pinfold.harness.toolbox import Toolbox, open_toolbox
from pinfold.isolation.plan import Notify
from pinfold.tools.codemode import ModelFunctions


def session_folder(project: Project, given: Path | None) -> SessionFolder:
    """Where this project's sessions are: in the `given` folder, the settings', or the default."""
    chosen = given or project.settings.session_dir
    folder = project.cwd / Path(chosen).expanduser() if chosen else None
    return SessionFolder(project.agent_dir, project.cwd, folder, workspace=project.workspace)


@asynccontextmanager
async def start_agent(
    extensions: Extensions,
    options: AgentOptions,
    open_session: Callable[[SessionFolder], Session],
    notify: Notify,
) -> AsyncIterator[Agent]:
    """The sandbox is started once the session has named its copy, and comes up meanwhile."""
    project, notices = extensions.project, Notices(notify)
    async with AsyncExitStack() as stack:
        # It is closed after the sandbox, whose last checks may have denials to record.
        closing_last = await stack.enter_async_context(AsyncExitStack())
        sessions = session_folder(project, options.session_dir)
        session = closing_last.enter_context(open_session(sessions))
        checkpoints = Checkpoints(project, notices.receive, f"session {session.id}")
        copy, owner = tie_of(session) or (None, session.id)
        library = Library(extensions, options.library, notices.receive)
        opening = open_project_sandbox(
            project,
            notices.receive,
            checkpoints,
            resume_copy=copy,
            fork_copy=owner != session.id,
            skill_files=library.readable,
        )
        sandbox = await stack.enter_async_context(opening)
        library.fit(sandbox.plan)
        models = _models(project, options.api_key)
        stack.push_async_callback(models.aclose)
        store = _SessionStore(lambda: agent.session)
        toolbox = await open_toolbox(
            project, sandbox, options.tools, store, lambda: _variables(agent)
        )
        instructions = load_instructions(project, sandbox.plan, options)
        await read_context(session)
        agent: Agent = Agent(
            extensions,
            options,
            toolbox,
            notices,
            models,
            sessions,
            session,
            instructions,
            library,
            checkpoints,
        )
        notices.session = checkpoints.session = lambda: agent.session
        closing_last.callback(lambda: agent.session.close())
        toolbox.codemode.models = _for_scripts(lambda: models, agent.budget, project)
        await stack.enter_async_context(
            connected_servers(extensions, toolbox, options.tools, notices.receive, "agent")
        )
        agent.commands.providers.append(lambda: mcp_command(extensions, toolbox))
        await stack.enter_async_context(extensions.attached(toolbox, agent))
        stack.push_async_callback(agent.close)
        yield agent


@asynccontextmanager
async def start_tools(
    extensions: Extensions,
    choice: ToolChoice,
    notify: Notify,
    checkpoints: Checkpoints | None = None,
    *,
    max_cost: float | None = None,
    purpose: Purpose = "run",
) -> AsyncIterator[Toolbox]:
    """The sandbox, tools and hooks that an agent would have, for a command that has no model."""
    project, skills = extensions.project, skill_files(extensions)
    async with open_project_sandbox(project, notify, checkpoints, skill_files=skills) as sandbox:
        toolbox = await open_toolbox(extensions.project, sandbox, choice)
        toolbox.dispatcher.emit = lambda event: extensions.hooks.watch(event)

        @cache
        def models() -> Models:
            made = _models(extensions.project, None)
            made.extend(extensions.registry.providers, None)
            stack.push_async_callback(made.aclose)
            return made

        budget = Budget(max_cost=max_cost)
        toolbox.codemode.models = _for_scripts(models, budget, extensions.project)
        async with (
            AsyncExitStack() as stack,
            connected_servers(extensions, toolbox, choice, notify, purpose),
            extensions.attached(toolbox),
        ):
            await extensions.hooks.caught_up()
            yield toolbox


def _for_scripts(models: Callable[[], Models], budget: Budget, project: Project) -> ModelFunctions:
    def functions(usage: Usage) -> Mapping[str, ToolFunction]:
        from pinfold.harness.models.scripting import ScriptModels

        return ScriptModels(models(), budget, project.settings.retry, usage).functions()

    return functions


class _SessionStore:
    """Keeps what scripts `store` on the branch of whichever session is open."""

    def __init__(self, session: Callable[[], Session]) -> None:
        self._session = session

    def load(self) -> Json:
        return self._session().store

    def commit(self, written: Json, deleted: Sequence[str]) -> None:
        self._session().append_store(written, deleted)


def _variables(agent: Agent) -> dict[str, str]:
    """What a command can learn of the agent that runs it."""
    about = {"PINFOLD_SESSION_ID": agent.session.id, "PINFOLD_MODEL": agent.model.ref}
    return {"AI_AGENT": "pinfold", **about}


def _models(project: Project, api_key: str | None) -> Models:
    idle_ms = project.settings.http_idle_timeout_ms
    return Models(
        project.agent_dir,
        api_key=api_key,
        workspace=project.workspace,
        idle_timeout=0 if idle_ms == "disabled" else idle_ms / 1000,
    )

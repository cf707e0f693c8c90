"""One agent: a session, a model and a sandbox. Every interface drives this class."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from pinfold.core import events
from pinfold.core.budget import Budget
from pinfold.core.compaction import Compaction, CompactionError, left_behind
from pinfold.core.loop import Loop
from pinfold.core.messages import Image, Json, Text, UserMessage, text_of
from pinfold.core.model import Model, ThinkingLevel
from pinfold.core.queues import Queues
from pinfold.core.retry import Retrier
from pinfold.core.session import BashExecution, Message, Session, rewind_point
from pinfold.errors import SetupError
from pinfold.harness import copies
from pinfold.harness.agent_state import AgentState
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.commands import Commands
from pinfold.harness.compactor import Compactor
from pinfold.harness.conversation import Conversation
from pinfold.harness.extensions import Extensions
from pinfold.harness.hooks import InputSource
from pinfold.harness.instructions import Instructions, load_instructions
from pinfold.harness.library import Library
from pinfold.harness.model_choice import ModelChooser, thinking_level
from pinfold.harness.models import Models
from pinfold.harness.notices import Notices
from pinfold.harness.options import AgentOptions
from pinfold.harness.runs import Activity, Listeners, Outcome, Run, Submitted
from pinfold.harness.sessions import SessionFolder, read_context
from pinfold.harness.toolbox import Toolbox
from pinfold.harness.user_shell import UserShell
from pinfold.isolation import Notice

T = TypeVar("T")


class Agent(AgentState):
    """Get one from `open_agent`. It does one thing at a time: a run, a compaction or a move.

    `queues`, `retrier.settings`, `compactor.settings`, `budget`, `tools` and `instructions` may be
    changed at any time, and hold from the next request on. Nothing here rewrites settings.json.
    """

    def __init__(
        self,
        extensions: Extensions,
        options: AgentOptions,
        tools: Toolbox,
        notices: Notices,
        models: Models,
        sessions: SessionFolder,
        session: Session,
        instructions: Instructions,
        library: Library,
        checkpoints: Checkpoints,
    ) -> None:
        settings = extensions.project.settings
        self.extensions, self.models, self.sessions = extensions, models, sessions
        self._options, self.checkpoints = options, checkpoints
        self.commands = Commands()
        self.commands.providers.append(lambda: extensions.registry.commands.values())
        self.library = library
        self.commands.providers.append(library.commands)
        self.outcome = Outcome(None)
        """Of the last run."""
        self.tools, self.sandbox, self.instructions = tools, tools.sandbox, instructions
        self._listeners, self._activity = Listeners(), Activity()
        self._notify, self._emit = notices.receive, self._listeners.emit
        self._running: asyncio.Task[Outcome] | None = None
        self.budget = Budget(options.max_turns, options.max_cost)
        self.queues = Queues(self._emit, settings.steering_mode, settings.follow_up_mode)
        self.retrier = Retrier(settings.retry, self._emit)
        self.compactor = Compactor(
            settings.compaction, models, settings.retry, self.budget, self._emit, self._hooks
        )
        self.chooser = ModelChooser(models, settings, options.scope, self._notify)
        self._shell = UserShell(tools, self.add_message, self._emit, self._hooks)
        tools.dispatcher.emit = self._emit
        tools.dispatcher.result_hooks.append(notices.annotate)
        self.subscribe(notices.watch)
        self.subscribe(tools.watch)
        self._extend_models()

        if options.api_key and not (options.model or options.provider):
            # Or a session file, or a project's settings, could choose who is sent the key.
            raise SetupError("Say whose key --api-key is: --model PROVIDER/ID.")
        model, level = self.chooser.at_start(options.model, options.provider, session)
        self._conversation = Conversation(
            session, model, tools, self.compactor,
            lambda: self.system_prompt, settings.images.block_images, models, self._hooks,
        )  # fmt: skip
        self._loop = Loop(
            self._conversation, self._conversation, self.tools.dispatcher,
            self.queues, self.retrier, self.budget, self._emit,
        )  # fmt: skip
        self._wanted_thinking: ThinkingLevel = settings.default_thinking_level
        self._adopt(session, model, options.thinking or level)
        self.subscribe(lambda event: extensions.hooks.watch(event))

    # Running

    def subscribe(self, listener: events.Emit) -> Callable[[], None]:
        """Call `listener` with each event, as it happens. Returns the function that stops that."""
        return self._listeners.add(listener)

    def prompt(self, text: str, images: Sequence[Image] = ()) -> Run:
        """`async for event in agent.prompt(...)`, or `outcome = await agent.prompt(...)`.

        A `/skill:name` or a template's `/name` is expanded. `start` takes its text as it is.
        """
        text = self.commands.expanded(text)
        return Run(partial(self.start, text, images), self._activity, self._listeners)

    def start(self, text: str, images: Sequence[Image] = ()) -> asyncio.Task[Outcome]:
        """Begin a run in the background, or raise `AgentBusy`. No event precedes the return."""
        self._running = self._activity.start(self._run(_user_message(text, images)))
        return self._running

    async def submit(
        self,
        text: str,
        images: Sequence[Image] = (),
        *,
        queue: Literal["steer", "followUp"] | None = None,
        source: InputSource = "interactive",
        start: bool = True,
    ) -> Submitted:
        """Take a line as the user typed it: run a command, or transform, expand and send it.

        During a run, or without `start`, it goes to `queue`. With none that raises `AgentBusy`.
        """
        await self._hooks().caught_up()
        command, arguments = self.commands.match(text) or (None, "")
        if command and command.run:
            await command.run(arguments)
            return Submitted("handled")
        if (taken := await self._hooks().input(text, images, source)) is None:
            return Submitted("handled")
        text, images = taken
        text = self.commands.expanded(text)
        if not (text.strip() or images):
            raise SetupError("There is nothing to send: the message is empty.")
        if queue and (self.is_streaming or not start):
            (self.steer if queue == "steer" else self.follow_up)(text, images)
            return Submitted("queued")
        return Submitted("started", self.start(text, images))

    def steer(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for the model's next request, after its present calls."""
        self.queues.steering.put(_user_message(text, images))

    def follow_up(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for when the model would stop."""
        self.queues.follow_up.put(_user_message(text, images))

    async def abort(self) -> None:
        """End whatever is under way, and return once it is recorded. The queues are kept."""
        await self._activity.abort()

    async def idle(self) -> None:
        """Wait until nothing is under way, not even what an extension starts as a run ends."""
        await self._hooks().caught_up()
        while self._activity.busy:
            await self._activity.idle()
            await self._hooks().caught_up()

    async def reload(self) -> None:
        """Abort any run, and read extensions and prompt files anew. Raises `SetupError`."""
        await self._make_idle()
        try:
            await self.extensions.reload()
        finally:
            self._extend_models()
        self.instructions = load_instructions(self.project, self.sandbox.plan, self._options)
        self.library.reload(self.sandbox.plan)

    async def compact(self, instructions: str | None = None) -> Compaction:
        """Abort any run, and summarise the older messages. Raises `CompactionError`."""
        await self._make_idle()
        work = self.compactor.compact(self.session, self.model, "manual", instructions)
        return await self._summarise(work)

    async def bash(
        self, command: str, *, exclude_from_context: bool = False, id: str | None = None
    ) -> BashExecution:
        """Run the user's own command, even during a run. The model sees it with its next request.

        Its output comes in `bash_execution_update` events that carry `id`. Raises `ToolError` if
        the command could not be run.
        """
        async with self.checkpoints.run(f"!{command}"):
            return await self._shell.run(command, exclude_from_context, id)

    async def abort_bash(self) -> None:
        await self._shell.abort()

    def add_message(self, message: Message) -> None:
        """Put a message in the session without starting a run. During one, it waits for a gap."""
        if self.is_streaming:
            self._conversation.held_back.append(message)
        else:
            self.session.append_message(message)

    async def _run(self, prompt: UserMessage) -> Outcome:
        outcome = Outcome(None, RuntimeError("Pinfold itself failed."))
        try:
            # An abort that comes while the run's end is being recorded has nothing left to stop.
            with suppress(asyncio.CancelledError):
                while True:
                    async with self.checkpoints.run(text_of(prompt.content)):
                        outcome = await self._conversation.run(self._loop, self.queues, prompt)
                    # A message may have been queued meanwhile, since the run still seemed to go on.
                    if not (outcome.ok and (late := self.queues.take_first())):
                        break
                    prompt = late
        finally:
            self._running, self.outcome = None, outcome
            self._activity.release()
            error = str(outcome.error) if outcome.error else None
            self._emit(events.AgentSettled(outcome.aborted, error))
        return outcome

    async def _summarise(self, work: Coroutine[Any, Any, T]) -> T:
        task = self._activity.start(work)
        await self._activity.wait_for(task)
        if task.cancelled():
            raise CompactionError("The summary was aborted. The history is unchanged.")
        return task.result()

    def _extend_models(self) -> None:
        self.models.extend(self.extensions.registry.providers, self._hooks().tap)

    # Sessions. Whatever changes the session or the place in it aborts what is under way, and
    # raises `Cancelled` if an extension objects.

    def set_name(self, name: str) -> None:
        self.session.append_name(name)
        self._emit(events.SessionInfoChanged(self.session.name))

    def export_html(self, path: Path | None = None) -> Path:
        from pinfold.harness.export import export_html

        return export_html(self.session, path)

    async def new_session(self, parent: Path | None = None) -> None:
        await self._hooks().before_switch(None)
        await self._make_idle()
        await self._replace("new", Session.create(self.project.cwd, self._folder, parent=parent))

    async def switch_session(self, reference: str | Path) -> None:
        """Resume another session, by path or id. On `SessionError`, this one stays open."""
        path = self.sessions.find(str(reference)).resolve()
        await self._hooks().before_switch(path)
        if self.session.path and path == self.session.path.resolve():
            await self._make_idle()
            return
        with ExitStack() as on_failure:
            # Opened first, so that a session which cannot be resumed aborts nothing.
            session = on_failure.enter_context(copies.open_beside(path, self.sandbox))
            await read_context(session)
            await self._make_idle()
            on_failure.pop_all()
        await self._replace("resume", session)

    async def fork(self, entry_id: str) -> str | None:
        """Go on in a new session from that entry. A prompt is left out, and its text returned."""
        point, text = rewind_point(self.session, entry_id)
        await self._hooks().before_fork(entry_id)
        await self._make_idle()
        await self._replace("fork", self.session.fork(point, self._folder))
        return text

    async def clone(self) -> None:
        """Go on in a new session that is a copy of this branch."""
        await self._hooks().before_fork(self.session.leaf_id)
        await self._make_idle()
        await self._replace("fork", self.session.clone(self._folder))

    async def navigate(
        self, entry_id: str, *, summarise: bool = False, instructions: str | None = None
    ) -> str | None:
        """As `fork`, but within this session. `summarise` tells the model of the branch it left."""
        point, text = rewind_point(self.session, entry_id)
        left = left_behind(self.session, point)
        given = await self._hooks().before_tree(entry_id, summarise, instructions, left)
        await self._make_idle()
        old_leaf = self.session.leaf_id
        if summarise:
            work = self.compactor.move(self.session, self.model, point, instructions, given)
            await self._summarise(work)
        else:
            self.session.branch(point)
        self.set_model(self.model)
        self._hooks().moved(self.session.leaf_id, old_leaf)
        return text

    async def close(self) -> None:
        """Abort all work, and take no more. Leaving `open_agent`'s block does this."""
        self._activity.closed = True
        await self._make_idle()

    @property
    def _folder(self) -> Path | None:
        return self.sessions.path if self.session.path else None

    async def _make_idle(self) -> None:
        await self._shell.abort()
        while self._activity.busy:
            await self._activity.abort()

    async def _replace(self, reason: Literal["new", "resume", "fork"], session: Session) -> None:
        previous = self.session.path
        try:
            await self._hooks().session_ending(reason)
            await self._make_idle()
        except BaseException:
            session.close()
            raise
        model = self.chooser.of_session(session) if reason == "resume" else None
        self._adopt(
            session, model or self.model, self._wanted_thinking if reason == "fork" else None
        )
        self._hooks().session_started(reason, previous)

    def _adopt(self, session: Session, model: Model, thinking: ThinkingLevel | None = None) -> None:
        if session is not self.session:
            self.session.close()
            self.queues.clear()
        self._conversation.session = session
        session.on_append = self._announce_entry
        if damage := session.damage:
            self._notify(Notice("warning", damage))
        if session.cwd.resolve() != self.project.cwd:
            moved = f"The session began in {session.cwd}, and goes on in {self.project.cwd}."
            self._notify(Notice("warning", moved))
        session.record_interrupted_calls()
        copies.tie(session, self.sandbox)
        self.set_model(model, thinking or thinking_level(session.thinking_level))

    def _announce_entry(self, entry: Json) -> None:
        if entry["type"] in ("custom", "context_edit"):
            self._emit(events.EntryAppended(entry))


def _user_message(text: str, images: Sequence[Image]) -> UserMessage:
    if not (text.strip() or images):
        # Servers refuse one, and would go on refusing the session that holds it.
        raise ValueError("A message cannot be empty.")
    return UserMessage(content=[Text(text=text), *images] if text.strip() else [*images])

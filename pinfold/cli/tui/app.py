"""Joins an open agent to the display: what is sent, what keys do, and what the footer says."""

import asyncio
import traceback
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from pinfold import jsonfile
from pinfold.cli.prompts import build_prompts
from pinfold.cli.tui import status
from pinfold.cli.tui.appearance import Appearance
from pinfold.cli.tui.calls import UserCommand
from pinfold.cli.tui.commands import BUILT_IN, KEYS, run_command
from pinfold.cli.tui.completion import Completer
from pinfold.cli.tui.extension_ui import TerminalUI
from pinfold.cli.tui.feed import Feed
from pinfold.cli.tui.parts.blocks import Drawn
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.footer import footer
from pinfold.cli.tui.parts.keys import Key, key_name
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.permissions import AskingUplink
from pinfold.core.compaction import CompactionError
from pinfold.core.events import AgentSettled, Event
from pinfold.core.messages import Image, UserMessage, text_of
from pinfold.core.model import ProviderError
from pinfold.core.session import BashExecution, SessionError
from pinfold.core.tool import ToolError
from pinfold.errors import SetupError
from pinfold.harness.agent import Agent
from pinfold.harness.runs import AgentBusy
from pinfold.isolation import SandboxUnavailable

_EXPECTED = (
    *(SetupError, SessionError, CompactionError, ProviderError),
    *(ToolError, AgentBusy, SandboxUnavailable, OSError),
)
"""Their messages are written for the user."""
REMEMBERED_PROMPTS = 100


class App:
    def __init__(
        self,
        agent: Agent,
        display: Display,
        appearance: Appearance,
        uplink: AskingUplink,
        ui: TerminalUI,
    ) -> None:
        self.agent, self.display, self.appearance = agent, display, appearance
        self.uplink, self._ui = uplink, ui
        self._feed = Feed(agent, display)
        self._tasks: set[asyncio.Task[None]] = set()
        self._stoppable: set[asyncio.Task[None]] = set()
        self._command_ids = map(str, count())
        self._has_mail, self._is_over = asyncio.Event(), asyncio.Event()

    async def run(self, words: Sequence[str]) -> None:
        """Send the command line's messages, and serve the user until they quit."""
        agent = self.agent
        resize = agent.project.settings.images.auto_resize
        plan, expand = agent.sandbox.plan, agent.commands.expanded
        prompts = await build_prompts(words, "", plan, resize, expand) if words else []
        self._connect()
        try:
            for prompt in prompts:
                await self._guarded(self._submit(prompt.text, True, prompt.images))
            self._spawn(self._take_mail())
            await self._is_over.wait()
        finally:
            for task in self._tasks:
                task.cancel()

    def show_session(self, note: str, draft: str | None = None) -> None:
        """After the session, or the place in it, has changed. `draft` is a prompt to ask anew."""
        self.display.add(Drawn(partial(status.divider, note)))
        self._replay()
        if draft:
            self.offer_text(draft)

    def offer_text(self, text: str) -> None:
        """Put text in the editor, before whatever is there."""
        editor = self.display.editor
        editor.text = "\n\n".join(filter(None, [text, editor.text]))
        self.display.changed()

    def load_themes(self) -> None:
        files = []
        for found in self.agent.library.themes:
            try:
                files.append(
                    {"name": Path(found.path).stem} | jsonfile.parse(found.read(), found.path)
                )
            except (OSError, SetupError) as error:
                self.display.note(f"Skipped a theme. {error}", "warning")
        self.appearance.use_themes(files)

    def _connect(self) -> None:
        agent, display = self.agent, self.display
        agent.subscribe(self._feed)
        agent.subscribe(self._watch)
        display.footer, display.claims = self._footer, self._run_shortcut
        display.above.insert(0, self._pending)
        display.on_send, display.on_quit = self._has_mail.set, self._is_over.set
        names = [Choice(f"/{name} ", f"/{name}", about) for name, (_, about) in BUILT_IN.items()]
        display.composer.complete = Completer(agent, names, self._offer_anew)
        self._offer_anew()
        display.actions = {action: partial(self._mail, line) for action, line in KEYS.items()} | {
            "app.interrupt": self._interrupt,
            "app.message.dequeue": self._take_back,
            "app.tools.expand": lambda: display.restyle(expanded=not display.look.expanded),
            "app.thinking.toggle": self._toggle_thinking,
            "app.thinking.cycle": agent.cycle_thinking_level,
            "app.model.cycleForward": lambda: self._spawn(self._cycle_model(1)),
            "app.model.cycleBackward": lambda: self._spawn(self._cycle_model(-1)),
            "app.editor.external": lambda: self._spawn(self._edit_outside()),
        }
        self.load_themes()
        self._replay()
        self._spawn(self._await_sandbox())

    def _replay(self) -> None:
        self.display.add_history(self._feed.history())
        prompts = [m for m in self.agent.messages if isinstance(m, UserMessage)]
        for message in prompts[-REMEMBERED_PROMPTS:]:
            self.display.editor.remember(text_of(message.content))

    async def _await_sandbox(self) -> None:
        """A sandbox that is slow to start, or cannot, says so before the first call needs it."""
        started = asyncio.ensure_future(self.agent.sandbox.facts())
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(started), 0.5)
        with self.display.working("Starting the sandbox"):
            await started

    # What the user sends

    def _mail(self, line: str) -> None:
        self.display.sent.append((line, False))
        self._has_mail.set()

    async def _take_mail(self) -> None:
        """One at a time, so that a prompt typed after /new or /compact comes after it."""
        while True:
            while self.display.sent:
                text, is_follow_up = self.display.sent.popleft()
                if not text.startswith("/login "):  # A key may have been put after it.
                    self.display.editor.remember(text)
                await asyncio.wait([self._spawn(self._take(text, is_follow_up), stoppable=True)])
            self._has_mail.clear()
            await self._has_mail.wait()

    async def _take(self, text: str, is_follow_up: bool) -> None:
        name, *rest = text.split(maxsplit=1)
        command, _ = self.agent.commands.match(text) or (None, "")
        if text.startswith("/") and name[1:] in BUILT_IN:
            await run_command(self, name[1:], "".join(rest))
        elif text.startswith("!") and text.strip("! "):
            self._spawn(self._run_shell(text))
        elif command and command.run:
            self._spawn(self._submit(text, is_follow_up), stoppable=True)
        else:
            await self._submit(text, is_follow_up)

    async def _submit(self, text: str, is_follow_up: bool, images: Sequence[Image] = ()) -> None:
        try:
            await self.agent.submit(text, images, queue="followUp" if is_follow_up else "steer")
        except (SetupError, AgentBusy):
            self.offer_text(text)
            raise
        if self.agent.session is not self._feed.session:  # An extension's command has replaced it.
            self.show_session(self.agent.session.name or "Another session")

    async def _run_shell(self, line: str) -> None:
        is_private, key = line.startswith("!!"), next(self._command_ids)
        command = line[1 + is_private :].strip()
        self._feed.commands[key] = UserCommand(BashExecution(command=command), is_done=False)
        try:
            with self.display.working("Running your command"):
                done = await self.agent.bash(command, exclude_from_context=is_private, id=key)
        finally:
            del self._feed.commands[key]
        self.display.add(UserCommand(done))

    # Keys

    def _interrupt(self) -> None:
        agent, action = self.agent, self.appearance.preferences.double_escape_action
        if (
            agent.is_streaming
            or agent.compactor.is_running
            or self._feed.commands
            or self._stoppable
        ):
            self._take_back()
            for task in self._stoppable:
                task.cancel()
            self._spawn(agent.abort())
            self._spawn(agent.abort_bash())
            self.display.forget_action()
        elif self.display.is_repeat and not self.display.editor.typed and action != "none":
            self._mail(f"/{action}")

    def _take_back(self, *, unsent_too: bool = True) -> None:
        held = self.agent.queues.clear()
        texts = [*held.steering, *held.follow_up]
        if unsent_too:
            texts += [text for text, _ in self.display.sent]
            self.display.sent.clear()
        if texts:
            self.offer_text("\n\n".join(texts))

    def _toggle_thinking(self) -> None:
        async def save() -> None:
            self.appearance.save("hideThinkingBlock", self.display.look.shows_thinking)

        self._spawn(save())

    async def _cycle_model(self, step: int) -> None:
        if not self.agent.cycle_model(step):
            self.display.note("There is no other model. /login adds a provider.")

    async def _edit_outside(self) -> None:
        from pinfold.cli.tui.programs import edit_text

        configured = self.appearance.preferences.external_editor
        await edit_text(self.display, self.agent.sandbox.plan, configured)

    def _run_shortcut(self, key: Key) -> bool:
        for written, shortcut in self.agent.extensions.registry.shortcuts.items():
            with suppress(ValueError):
                if key_name(written) == key.name:
                    self._spawn(shortcut.run(), stoppable=True)
                    return True
        return False

    # What is shown around the editor

    def _watch(self, event: Event) -> None:
        if isinstance(event, AgentSettled) and event.error_message:
            # They were meant for a run that is over, and should not go unseen into the next.
            self._take_back()
        elif isinstance(event, AgentSettled) and event.aborted:
            # As by /new, which would drop them. What was sent after the command still follows it.
            self._take_back(unsent_too=False)

    def _offer_anew(self) -> None:
        self.display.composer.refresh()
        self.display.changed()

    def _footer(self, look: Look) -> list[str]:
        state = status.status_of(self.agent, self.uplink.allowed, [*self._ui.statuses.values()])
        if state.cost is None:
            asyncio.get_running_loop().call_soon(self.display.changed)
        self.display.composer.frame_role = "borderMuted" if state.confines else "error"
        return footer(state, look)

    def _pending(self, look: Look) -> list[str]:
        queues = self.agent.queues
        messages = [("steering", text) for text in queues.steering.texts()]
        messages += [("follow-up", text) for text in queues.follow_up.texts()]
        messages += [("next", text) for text, _ in self.display.sent]
        running = [line for command in self._feed.commands.values() for line in command.draw(look)]
        return status.waiting(messages, look) + running

    # Background work

    def _spawn(self, work: Awaitable[None], *, stoppable: bool = False) -> asyncio.Task[None]:
        """Esc cancels what is `stoppable`."""
        task = asyncio.create_task(self._guarded(work))
        for group in (self._tasks, self._stoppable) if stoppable else (self._tasks,):
            group.add(task)
            task.add_done_callback(group.discard)
        return task

    async def _guarded(self, work: Awaitable[None]) -> None:
        """A failure is shown, and the session goes on."""
        try:
            await work
        except _EXPECTED as error:
            self.display.note(str(error), "error")
        except Exception:
            self.display.note(f"Pinfold itself failed.\n{traceback.format_exc()}", "error")
        self.display.changed()

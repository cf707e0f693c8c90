"""From an empty prompt to an open agent, with whatever has to be asked on the way; and back."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pinfold.cli.console import show_notice, tell
from pinfold.cli.session_flags import SessionFlags
from pinfold.cli.tui.app import App
from pinfold.cli.tui.appearance import Appearance
from pinfold.cli.tui.extension_ui import TerminalUI
from pinfold.cli.tui.image_offer import offer_image
from pinfold.cli.tui.messages import Preview
from pinfold.cli.tui.parts.blocks import Drawn
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.permissions import AskingUplink, ask_trust
from pinfold.cli.tui.status import header
from pinfold.cli.tui.strays import catching_strays
from pinfold.core.session import Session, SessionLocked
from pinfold.errors import SetupError
from pinfold.harness.agent import Agent
from pinfold.harness.models import MissingKey
from pinfold.harness.project import SandboxOptions
from pinfold.harness.sessions import is_long
from pinfold.isolation import Notice


class Launch(NamedTuple):
    """What the command line asked for."""

    opening: Callable[..., AbstractAsyncContextManager[Agent]]
    agent_dir: Path
    sandbox_options: SandboxOptions
    session_flags: SessionFlags
    words: Sequence[str]
    preferences: dict[str, str | None]
    """Settings that flags override for this run."""


async def interact(launch: Launch, display: Display | None) -> int:
    """Run the interface until the user quits. `display` is the early one, if there is one."""
    if os.environ.get("TERM") == "dumb":
        raise SetupError('This terminal (TERM=dumb) cannot draw. Use: pinfold -p "Your task"')
    with ExitStack() as on_screen:
        visit = _Visit(launch, display or Display(), on_screen)
        work = asyncio.create_task(visit.run())
        visit.display.on_quit = work.cancel
        if visit.display.wants_to_quit:
            work.cancel()
        try:
            await work
        except asyncio.CancelledError:
            if not visit.display.wants_to_quit:
                raise
    if visit.display.failure:
        raise visit.display.failure
    return 0


class _Visit:
    def __init__(self, launch: Launch, display: Display, on_screen: ExitStack) -> None:
        self.display, self._launch, self._on_screen = display, launch, on_screen
        self._is_on_screen = True
        on_screen.enter_context(catching_strays(partial(self._tell, "warning")))
        on_screen.callback(self._leave)
        on_screen.enter_context(display.attached())
        self._appearance = Appearance(display, launch.agent_dir, launch.preferences)
        self._ui = TerminalUI(display)
        self._may_ask = not (launch.sandbox_options.yolo or launch.sandbox_options.ci)
        self._uplink = AskingUplink(display)
        self._offers_image = self._may_ask
        self._previewing = ExitStack()

    async def run(self) -> None:
        launch, flags = self._launch, self._launch.session_flags
        self._appearance.load()
        if self._appearance.preferences.quiet_startup is not True:
            self.display.add(Drawn(partial(header, Path.cwd(), self.display.keymap)))
        while True:
            try:
                if await self._open_and_serve(flags):
                    return
            except MissingKey as missing:
                from pinfold.cli.tui.commands.login import first_login

                if not (
                    self._may_ask and await first_login(self.display, launch.agent_dir, missing)
                ):
                    raise
            except SessionLocked as locked:
                choices = [Choice(True, "Go on in a fork of it"), Choice(False, "Quit")]
                if not await self.display.choose("Another agent has that session open", choices):
                    raise
                flags = SessionFlags(False, False, None, str(locked.path), False, None)

    async def _open_and_serve(self, flags: SessionFlags) -> bool:
        """False if the agent is to be opened anew."""
        launch, display, may_ask = self._launch, self.display, self._may_ask
        opening = launch.opening(
            sandbox_options=replace(
                launch.sandbox_options, uplink=self._uplink if may_ask else None
            ),
            session_flags=flags._replace(pick=False),
            ui=self._ui,
            ask=partial(ask_trust, display) if may_ask else None,
            notify=self._notify,
            on_session=self._preview,
        )
        async with AsyncExitStack() as stack:
            with self._previewing:
                agent = await stack.enter_async_context(opening)
            self._uplink.project = agent.project
            offers_image, self._offers_image = self._offers_image, False
            if offers_image and await offer_image(display, agent):
                return False
            if flags.pick:
                display.sent.appendleft(("/resume", False))
            try:
                await App(agent, display, self._appearance, self._uplink, self._ui).run(
                    launch.words
                )
            finally:
                # First, so that the terminal is whole even if closing the sandbox is cut short.
                self._on_screen.close()
        if (path := agent.session.path) and path.exists():
            tell(f"To go on with this session: pinfold --session {agent.session.id}")
        return True

    def _preview(self, session: Session) -> None:
        if is_long(session):
            self.display.add(preview := Preview(session))
            self._previewing.callback(preview.withdraw)

    def _leave(self) -> None:
        self._is_on_screen = False
        self.display.set_fullscreen(False)
        self.display.close()

    def _notify(self, notice: Notice) -> None:
        self._tell("info" if notice.kind == "progress" else "warning", notice.message)

    def _tell(self, level: str, message: str) -> None:
        if self._is_on_screen:
            self.display.note(message, level)
        else:
            show_notice(Notice("warning", message))

"""The whole interface: it lays the parts out, paints them when they change, and routes keys."""

import asyncio
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pinfold.cli.tui.parts.blocks import Note
from pinfold.cli.tui.parts.composer import Composer
from pinfold.cli.tui.parts.dialogs import CANCEL, Dialog, Picked, Picker, Question
from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.keys import Key
from pinfold.cli.tui.parts.menu import Item
from pinfold.cli.tui.parts.screen import Cursor, Screen
from pinfold.cli.tui.parts.spinner import SPIN_SECONDS, Spinner
from pinfold.cli.tui.parts.terminal import Terminal
from pinfold.cli.tui.parts.theme import Look, system_theme
from pinfold.cli.tui.parts.transcript import Block, Transcript
from pinfold.cli.tui.parts.viewport import (
    FAR,
    HISTORY_LINES,
    WHEEL_STEPS,
    Redraw,
    Scrollback,
    Window,
)

FRAME_SECONDS = 1 / 30
GUARD_SECONDS = 0.6
"""How long a guarded dialog must be in sight, with no key typed, before it takes an answer."""
TWICE_SECONDS = 0.6
_SENDS = ("tui.input.submit", "app.message.followUp")

Panel = Callable[[Look], Sequence[str]]


class Display:
    """It works before there is an agent: what is sent meanwhile waits in `sent`."""

    def __init__(self) -> None:
        self.keymap, self.transcript = Keymap(), Transcript()
        self.composer = Composer(self.keymap)
        self.editor = self.composer.editor
        self.terminal = Terminal(self.press)
        self.look = Look(self.terminal.size.columns, system_theme())
        self.above: list[Panel] = []
        self.below: list[Panel] = []
        self.footer: Panel = lambda look: [""]
        self.actions: dict[str, Callable[[], object]] = {}
        """What the keymap's `app.` actions do, beside those that the display has itself."""
        self.claims: Callable[[Key], bool] = lambda key: False
        """Is offered each key that no action takes, before the editor gets it."""
        self.sent: deque[tuple[str, bool]] = deque()
        """Each text, and whether it is a follow-up."""
        self.on_send: Callable[[], None] = lambda: None
        self.on_quit: Callable[[], object] = lambda: None
        self.wants_to_quit = False
        self.failure: Exception | None = None
        """Why it can no longer paint."""
        self._screen = Screen(self.terminal.write)
        self._view: Scrollback | Window = Scrollback(self.transcript)
        self._dialogs: list[Dialog] = []
        self._spinner = Spinner()
        self._redraw: Redraw | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._frame: asyncio.TimerHandle | None = None
        self._guard: asyncio.TimerHandle | None = None
        self._next_frame = 0.0
        self._on_background: Callable[[str], None] = lambda reply: None
        self._last_action: tuple[str | None, float] = (None, 0)
        self.is_repeat = False
        """Whether the action under way came straight after itself."""

    # The terminal

    def open(self) -> None:
        if not self.terminal.is_open:
            self.terminal.open(isinstance(self._view, Window))
            self._screen.forget()

    def close(self) -> None:
        """Leave the transcript on the screen, and the terminal as it was."""
        if not self.terminal.is_open:
            return
        try:
            if isinstance(self._view, Scrollback):
                settled, live = self._view.lines(self.look, 0, self._redraw)
                self._screen.draw(settled + live, [], None)
        finally:
            self._redraw = None
            self.terminal.close()

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Take keys and paint on the running event loop."""
        self._loop = loop = asyncio.get_running_loop()
        self._frame = None
        self.open()
        self.terminal.listen()
        loop.add_signal_handler(signal.SIGWINCH, self.redraw, "screen")
        loop.add_signal_handler(signal.SIGTSTP, self.suspend)
        try:
            self._paint()
            yield
        finally:
            self._loop = None
            for dialog in self._dialogs[:]:
                dialog.answer(None)
            self.terminal.stop_listening()
            loop.remove_signal_handler(signal.SIGWINCH)
            loop.remove_signal_handler(signal.SIGTSTP)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Let another program have the terminal."""
        self.terminal.stop_listening()
        self.close()
        # Ctrl-Z now stops us with it, and Ctrl-C is for it alone.
        on_stop = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            if self._loop:
                signal.signal(signal.SIGTSTP, on_stop)
                self.open()
                self.terminal.listen()
                self._hush()

    def suspend(self) -> None:
        with self.lent():
            os.kill(0, signal.SIGTSTP)

    def set_fullscreen(self, fullscreen: bool) -> None:
        """On the way out of it, the end of the transcript is printed."""
        if fullscreen != isinstance(self._view, Window):
            self._screen.start_over(self.look.width)
            self._screen.draw([], [], None)
            self.terminal.close()
            self._view = (Window if fullscreen else Scrollback)(self.transcript)
            self.open()
            self.redraw("history")

    def ask_background(self, on_reply: Callable[[str], None]) -> None:
        """Not every terminal replies."""
        self._on_background = on_reply
        self.terminal.write("\x1b]11;?\x1b\\")

    # What is shown

    def add(self, block: Block) -> None:
        self.transcript.add(block)
        self.changed()

    def note(self, text: str, level: str = "info") -> None:
        self.add(Note(text, level))

    def restyle(self, **changes: Any) -> None:
        if (look := self.look._replace(**changes)) != self.look:
            self.look = look
            self.redraw("turn")

    def redraw(self, extent: Redraw) -> None:
        self._screen.start_over(self.terminal.size.columns)
        self._redraw = extent if self._redraw in (None, "screen") else self._redraw
        self.changed()

    def add_history(self, blocks: Sequence[Block]) -> None:
        """Only the end of a long history is printed."""
        gap = Note("This is the end of a long session. /tree and /export have all of it.")
        self.transcript.add_history(blocks, self.look, HISTORY_LINES, gap)
        self.changed()

    def set_work(self, key: object, what: str | None) -> None:
        """Say beside the spinner what is under way, or with None that it has ended."""
        self._spinner.set(key, what)
        self.changed()

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        self.set_work(key := object(), what)
        try:
            yield
        finally:
            self.set_work(key, None)

    async def ask(self, dialog: Dialog) -> Any:
        """Dialogs are shown one at a time, in the editor's place."""
        if not self._loop:
            return None
        answer: asyncio.Future[Any] = self._loop.create_future()

        def close(value: Any) -> None:
            if dialog in self._dialogs:
                self._dialogs.remove(dialog)
                self._hush()
            if not answer.done():
                answer.set_result(value)

        dialog.answer = close
        self._dialogs.append(dialog)
        self._hush()
        try:
            return await answer
        finally:
            close(None)

    async def pick(self, title: str, items: Sequence[Item], **options: Any) -> Picked | None:
        """Takes a `Picker`'s options."""
        picked: Picked | None = await self.ask(Picker(self.keymap, title, items, **options))
        return picked

    async def choose(self, title: str, items: Sequence[Item], **options: Any) -> Any:
        """The value of the item that is picked, or None."""
        return (picked := await self.pick(title, items, **options)) and picked.value

    async def read(
        self, title: str, message: str = "", text: str = "", **options: Any
    ) -> str | None:
        typed: str | None = await self.ask(Question(self.keymap, title, message, text, **options))
        return typed

    def changed(self, *, at_once: bool = False) -> None:
        """Paint soon: at once for a key, else no faster than the frame rate."""
        if self._loop:
            self._paint_at(self._loop.time() if at_once else self._next_frame)

    def _paint_at(self, when: float) -> None:
        if self._loop and not (self._frame and self._frame.when() <= when):
            if self._frame:
                self._frame.cancel()
            self._frame = self._loop.call_at(when, self._paint_or_quit)

    def _paint_or_quit(self) -> None:
        try:
            self._paint()
        except Exception as error:
            self.failure = error
            self.quit()

    def _paint(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._frame = None
        if not (self._loop and self.terminal.is_open):
            return
        width, height = self.terminal.size
        if width != self.look.width:
            self.look = self.look._replace(width=width)
            self.redraw("screen")
        controls, cursor = self._controls(height)
        redraw, self._redraw = self._redraw, None
        settled, live = self._view.lines(self.look, height - len(controls), redraw)
        self._screen.draw(settled, live + controls, cursor and (cursor[0] + len(live), cursor[1]))
        if self._dialogs and self._dialogs[0].is_deaf and not self._guard:
            self._guard = self._loop.call_later(GUARD_SECONDS, self._hear, self._dialogs[0])
        self._next_frame = self._loop.time() + FRAME_SECONDS
        if self._spinner and not self._dialogs:
            self._paint_at(self._loop.time() + SPIN_SECONDS)

    def _controls(self, height: int) -> tuple[list[str], Cursor | None]:
        """All that is under the transcript. Panels get the room that the rest leaves."""
        look, footer = self.look, self.footer(self.look)
        above: list[str] = []
        below: list[str] = []
        if self._dialogs:
            middle, cursor = self._dialogs[0].render(look, height - len(footer))
        else:
            middle, cursor = self.composer.render(look, height)
            room = max((height - len(middle) - len(footer)) // 3, 1)
            above = self._spinner.render(look, self.keymap.hint("app.interrupt"))
            above += [line for draw in self.above for line in draw(look)][:room]
            below = [line for draw in self.below for line in draw(look)][:room]
        lines = [*above, *middle, *below, *footer][:height]
        return lines, cursor and (min(cursor[0] + len(above), len(lines) - 1), cursor[1])

    # Keys

    def press(self, key: Key) -> None:
        if key.name == "background":
            self._on_background(key.text)
        elif isinstance(self._view, Window) and (step := self._scroll_step(self._view, key)):
            self._view.scroll(step)
        elif self._dialogs:
            self._press_in_dialog(self._dialogs[0], key)
        elif not self.composer.intercepts(key):
            self._press_in_editor(key)
        self.changed(at_once=True)

    def forget_action(self) -> None:
        """Whatever comes next is no repeat."""
        self._last_action = (None, 0)

    def quit(self) -> None:
        self.wants_to_quit = True
        self.on_quit()

    def _press_in_dialog(self, dialog: Dialog, key: Key) -> None:
        is_typing = key.text or key.name == "backspace"
        is_astray = dialog.is_deaf or (is_typing and dialog.guarded and isinstance(dialog, Picker))
        if is_astray and not self.keymap.action(key, [CANCEL]):
            # The person was writing something else, and has not seen the question yet.
            self._hush()
            if is_typing:
                self.editor.press(key)
        else:
            dialog.press(key)

    def _press_in_editor(self, key: Key) -> None:
        own = {"app.clear": self._clear, "app.suspend": self.suspend}
        actions = own | self.actions | ({} if self.editor.typed else {"app.exit": self.quit})
        history = ["tui.editor.historyPrevious", "tui.editor.historyNext", "tui.input.newLine"]
        action, now = self.keymap.action(key, [*history, *_SENDS, *actions]), time.monotonic()
        self.is_repeat = (
            self._last_action[0] == action and now - self._last_action[1] < TWICE_SECONDS
        )
        self._last_action = (action, now)
        if action in _SENDS:
            self._send(is_follow_up=action != _SENDS[0])
        elif action in actions:
            actions[action]()
        elif key.text or not self.claims(key):
            self.editor.press(key)

    def _send(self, is_follow_up: bool) -> None:
        if self.editor.before_cursor.endswith("\\"):
            # For terminals that cannot tell Shift+Enter from Enter.
            self.editor.insert("\n", replacing=1)
        elif text := self.editor.take().rstrip():
            self.sent.append((text, is_follow_up))
            if isinstance(self._view, Window):
                self._view.scroll(-FAR)
            self.on_send()

    def _clear(self) -> None:
        if self.is_repeat:
            self.quit()
        self.editor.text = ""

    def _scroll_step(self, window: Window, key: Key) -> int:
        """While a dialog is open, only the wheel scrolls."""
        action = None if self._dialogs else self.keymap.action(key, window.steps())
        return window.steps()[action] if action else WHEEL_STEPS.get(key.name, 0)

    def _hush(self) -> None:
        """Start the wait of a guarded dialog over. It runs from the next paint."""
        if self._guard:
            self._guard.cancel()
        self._guard = None
        for dialog in self._dialogs:
            dialog.is_deaf = dialog.guarded
        self.changed()

    def _hear(self, dialog: Dialog) -> None:
        dialog.is_deaf, self._guard = False, None
        self.changed()

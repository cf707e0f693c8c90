"""The terminal's modes: set on the way in, and put back on every way out."""

import asyncio
import codecs
import os
import select
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress

from prompt_toolkit.input.vt100 import raw_mode

from pinfold.cli.tui.parts.keys import Key, KeyReader

ESCAPE_SECONDS = 0.03
# Bracketed paste, then two ways to hear of keys such as Shift+Enter; and the title is saved.
_ENTER = "\x1b[?2004h\x1b[>1u\x1b[>4;2m\x1b[22;2t"
_LEAVE = "\x1b[23;2t\x1b[>4m\x1b[<u\x1b[?2004l\x1b[m\x1b[?7h\x1b[?25h\x1b[?2026l"
# The alternate screen, with reports of the mouse wheel.
_ENTER_FULL, _LEAVE_FULL = "\x1b[?1049h\x1b[?1000;1006h\x1b[H", "\x1b[?1000;1006l\x1b[?1049l"


class Terminal:
    """Keys that come while no event loop listens wait in the terminal, so none is lost."""

    def __init__(self, on_key: Callable[[Key], None]) -> None:
        self.output = os.dup(1)
        """Leads to the terminal even while the process's own output is caught."""
        self._reader = KeyReader(on_key)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._modes: ExitStack | None = None
        self._pause: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        return self._modes is not None

    @property
    def size(self) -> os.terminal_size:
        with suppress(OSError):
            if all(size := os.get_terminal_size(self.output)):
                return size
        return os.terminal_size((80, 24))

    def open(self, fullscreen: bool) -> None:
        self._modes = ExitStack()
        self._modes.enter_context(raw_mode(0))
        self.write(_ENTER_FULL * fullscreen + _ENTER)
        self._modes.callback(self.write, _LEAVE + _LEAVE_FULL * fullscreen)

    def close(self) -> None:
        if self._modes:
            self._modes.close()
        self._modes = None

    def listen(self) -> None:
        asyncio.get_running_loop().add_reader(0, self._read)
        self._await_pause()

    def stop_listening(self) -> None:
        asyncio.get_running_loop().remove_reader(0)

    def write(self, text: str) -> None:
        data = memoryview(text.encode(errors="replace"))
        # If the terminal is gone, reading finds that out.
        with suppress(OSError):
            while data:
                select.select([], [self.output], [])
                with suppress(BlockingIOError):
                    data = data[os.write(self.output, data) :]

    def _read(self) -> None:
        try:
            data = os.read(0, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.stop_listening()
            signal.raise_signal(signal.SIGTERM)
            return
        self._reader.feed(self._decoder.decode(data))
        self._await_pause()

    def _await_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(ESCAPE_SECONDS, self._reader.flush)

"""Puts the prompt up before anything else is loaded, and lets it take keys meanwhile."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from pinfold.cli.tui.parts.display import Display

_LOADED_BEHIND = ("typer", "pinfold.cli.agent", "pinfold.cli.tui.launch")


@contextmanager
def early_display() -> Iterator[Display]:
    """Yields once the rest of Pinfold is imported. Any end of the block resets the terminal."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    display = Display()
    try:
        asyncio.run(_load_behind(display))
        yield display
    finally:
        display.close()


async def _load_behind(display: Display) -> None:
    with display.attached():
        for name in _LOADED_BEHIND:
            await asyncio.to_thread(import_module, name)

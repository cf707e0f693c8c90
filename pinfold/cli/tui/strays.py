"""Catches what extensions, libraries and their programs print, which would garble the screen."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pinfold.cli.console import tell

_DRAIN_SECONDS = 0.05


@contextmanager
def catching_strays(show: Callable[[str], None]) -> Iterator[None]:
    """`show` is called on the event loop with whatever is written to stdout or stderr."""
    loop, is_caught = asyncio.get_running_loop(), True
    source, sink = os.pipe()

    # In a thread, since the loop may itself be the writer, and would block on a full pipe.
    def forward() -> None:
        with open(source, "rb", buffering=0) as pipe, suppress(RuntimeError):
            while data := pipe.read(1 << 16):
                if not (text := data.decode(errors="replace").rstrip()):
                    continue
                if is_caught:
                    loop.call_soon_threadsafe(show, text)
                else:
                    tell(text)

    reader = threading.Thread(target=forward, daemon=True)
    reader.start()
    originals = {number: os.dup(number) for number in (1, 2)}
    for number in originals:
        os.dup2(sink, number)
    os.close(sink)
    try:
        yield
    finally:
        sys.stdout.flush()
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)
        is_caught = False
        reader.join(_DRAIN_SECONDS)

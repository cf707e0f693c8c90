"""The far end of a mirror. It is sent over the stream, like the worker, and runs on a bare Python.

It leaves when the stream ends or falls silent, and the backends end the sandbox with it.
"""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from pinfold.isolation.mirror.trees import State, Trees
from pinfold.isolation.mirror.wire import read_changes, read_message, write_changes, write_message
from pinfold.isolation.worker.lineage import become_supervisor


class Courier:
    def __init__(self) -> None:
        self._patience, self._pulse_file, self._pulsed = 600, "", 0.0
        self._given: State = {}

    def serve(self) -> None:
        while True:
            request = read_message(self._read)
            getattr(self, request.pop("op"))(**request)
            sys.stdout.buffer.flush()

    def open(
        self,
        roots: dict[str, str],
        in_place: list[str],
        left_out: list[str],
        rebuildable: dict[str, str | None],
        patience: int,
        pulse_file: str,
    ) -> None:
        self._trees = Trees({name: Path(root) for name, root in roots.items()}, set(in_place))
        self._left_out, self._rebuildable = set(left_out), rebuildable
        self._patience, self._pulse_file = patience, pulse_file
        signal.alarm(patience)

    def pulse(self) -> None:
        """The host is still there."""

    def take(self) -> None:
        self._trees.apply(read_changes(self._read))
        write_message(self._write, "taken")

    def give(self, roots: list[str], most_files: int, most_bytes: int) -> None:
        now = self._trees.scan(roots, self._stays_here, most_files)
        if len(now) > most_files or sum(stamp.size for stamp in now.values()) > most_bytes:
            write_message(self._write, "too much")
            return
        now |= {p: s for p, s in self._trees.known.items() if p.partition("/")[0] not in roots}
        write_message(self._write, "coming")
        write_changes(self._write, self._trees.changes(now))
        self._given = now

    def confirm(self) -> None:
        """The host has kept what it was last given."""
        self._trees.known = self._given

    def leave(self, *_: Any) -> NoReturn:
        if self._pulse_file:
            os.utime(self._pulse_file, (0, 0))
        os._exit(0)

    def _stays_here(self, path: str, parent: int, name: str) -> bool:
        if name not in self._rebuildable or path in self._trees.known or "/.git/" in path:
            return path in self._left_out
        # In a worktree's own git folder too, this could be the name of a branch.
        marker = f"{name}/{self._rebuildable[name] or '.'}"
        return "/refs/" not in path and os.access(marker, os.F_OK, dir_fd=parent)

    def _read(self, size: int) -> bytes:
        self._stay()
        data = sys.stdin.buffer.read(size)
        return data if len(data) == size else self.leave()

    def _write(self, data: bytes) -> None:
        self._stay()
        sys.stdout.buffer.write(data)

    def _stay(self) -> None:
        if time.monotonic() - self._pulsed > 0.5:
            self._pulsed = time.monotonic()
            signal.alarm(self._patience)
            if self._pulse_file:
                os.utime(self._pulse_file)


def main() -> None:
    # The sandbox may share our process numbers. This keeps it from our memory and descriptors.
    become_supervisor()
    courier = Courier()
    signal.signal(signal.SIGALRM, courier.leave)
    courier.serve()

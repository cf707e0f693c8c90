"""The host's end of the connection to one courier. It blocks, so it is used from threads."""

import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pinfold.isolation.bootstrap import bundle
from pinfold.isolation.checkpoints.scope import REBUILDABLE, Limits
from pinfold.isolation.mirror import wire
from pinfold.isolation.mirror.intake import Intake
from pinfold.isolation.mirror.layout import Layout
from pinfold.isolation.mirror.trees import Trees
from pinfold.isolation.paths import access_to
from pinfold.isolation.plan import Plan

PATIENCE = 120
"""Seconds of silence after which either end gives the other up."""
LIMITS = Limits()

_COURIER = (
    *("worker.lineage", "checkpoints.folders"),
    *("mirror.wire", "mirror.trees", "mirror.courier"),
)


class TooMuch(OSError):
    """Nothing was sent, and the connection is still good."""

    def __init__(self) -> None:
        most = f"{LIMITS.workspace_files:,} files or {LIMITS.workspace_bytes >> 30} GiB"
        super().__init__(f"there are more than {most}")


class Exchange:
    """Methods raise `OSError`. After any but `TooMuch`, the exchange is of no more use."""

    def __init__(
        self,
        plan: Plan,
        layout: Layout,
        connection: socket.socket,
        unwrap: Callable[[bytes], bytes] | None = None,
        *,
        patience: int = PATIENCE,
        pulse_file: str = "",
    ) -> None:
        """The courier keeps touching `pulse_file` for as long as it hears from us."""
        self._plan, self._layout = plan, layout
        self._connection, self._unwrap = connection, unwrap
        self._patience, self._pulse_file = patience, pulse_file
        self._trees = Trees({name: plan.source(path) for name, path in layout.roots.items()})
        self._copy = [name for name, path in layout.roots.items() if path in plan.sources]
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._turn, self._closed = threading.Lock(), threading.Event()

    def open(self) -> None:
        """Start the courier and send it everything."""
        self._connection.settimeout(PATIENCE)
        self._write(bundle(tuple(f"pinfold.isolation.{name}" for name in _COURIER)))
        with self._request(
            "open",
            roots={name: self._layout.stored(name) for name in self._layout.roots},
            in_place=[*self._layout.mounted],
            left_out=[*self._layout.left_out],
            rebuildable=REBUILDABLE,
            patience=self._patience,
            pulse_file=self._pulse_file,
        ):
            threading.Thread(target=self._keep_alive, daemon=True).start()
        self.send()

    def send(self) -> None:
        now = self._trees.scan(self._layout.roots, self._stays_here, LIMITS.workspace_files)
        size = sum(stamp.size for stamp in now.values())
        if len(now) > LIMITS.workspace_files or size > LIMITS.workspace_bytes:
            raise TooMuch
        with self._request("take"):
            wire.write_changes(self._write, self._trees.changes(now))
            self._expect("taken")
        self._trees.known = now

    def fetch(self) -> None:
        """The copy is not touched until the whole transfer has arrived and been judged."""
        intake = Intake(self._trees.known, self._copy, self._may_write, LIMITS)
        most = {"most_files": LIMITS.workspace_files, "most_bytes": LIMITS.workspace_bytes}
        with tempfile.TemporaryFile(dir=self._plan.source(self._plan.workspace).parent) as spool:
            with self._request("give", roots=self._copy, **most):
                self._expect("coming")
                wire.write_changes(spool.write, intake.checked(wire.read_changes(self._read)))
            spool.seek(0)
            self._trees.apply(wire.read_changes(spool.read))
        # The changes are home, whatever has become of the courier since.
        with suppress(OSError):
            self._tell("confirm")

    def close(self) -> None:
        """This also ends a transfer that is under way in another thread."""
        self._closed.set()
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _stays_here(self, path: str, parent: int, name: str) -> bool:
        root, _, rest = path.partition("/")
        if root in self._copy or not rest:
            return path in self._layout.left_out
        # Nobody has asked git about the folders that are only read, so any `.env` may be secret.
        is_secret = name.startswith(".env") and self._layout.inside(path) not in self._plan.paths
        is_readable = os.access(name, os.R_OK, dir_fd=parent, follow_symlinks=False)
        return is_secret or not is_readable or path in self._layout.left_out

    def _may_write(self, path: str) -> bool:
        return access_to(self._plan.paths, self._layout.inside(path)) == "write"

    def _keep_alive(self) -> None:
        with suppress(OSError):
            while not self._closed.wait(self._patience / 8):
                self._tell("pulse")

    def _tell(self, op: str) -> None:
        with self._request(op):
            return

    @contextmanager
    def _request(self, op: str, **fields: Any) -> Iterator[None]:
        with self._turn:
            wire.write_message(self._write, {"op": op, **fields})
            yield
            self._flush()

    def _expect(self, word: str) -> None:
        self._flush()
        answer = wire.read_message(self._read)
        if answer != word:
            raise TooMuch if answer == "too much" else wire.Malformed("an unknown answer")

    def _write(self, data: bytes) -> None:
        self._outgoing += data
        if len(self._outgoing) >= wire.CHUNK:
            self._flush()

    def _flush(self) -> None:
        if self._outgoing:
            self._connection.sendall(self._outgoing)
            self._outgoing.clear()

    def _read(self, size: int) -> bytes:
        while len(self._incoming) < size:
            if not (data := self._connection.recv(wire.CHUNK)):
                raise ConnectionError("the connection closed")
            self._incoming += self._unwrap(data) if self._unwrap else data
        data = bytes(self._incoming[:size])
        del self._incoming[:size]
        return data

"""The list of what has happened to a workspace, and who is still at it."""

import fcntl
import marshal
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pinfold.isolation.checkpoints.snapshot import Snapshot
from pinfold.isolation.checkpoints.store import Store, encode

Kind = Literal["run", "background", "undo", "redo", "apply", "copy"]


class Run(NamedTuple):
    id: str
    kind: Kind
    """`background` is the time between runs, while commands that they left were running."""
    label: str
    started: float
    roots: dict[str, str]
    before: Snapshot
    """Of a copy, the state that its changes are counted from."""
    after: Snapshot | None = None
    """Of an undo or apply that is still open, the state that it is making."""
    state: Literal["open", "done", "killed"] = "open"
    changed: int = 0
    undone: bool = False
    place: str = ""
    """The copy in which it happened, if any."""
    entry: str = ""
    """The session entry that it hangs on."""
    hidden: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    """Of a copy, what the sandbox was not to change."""
    flips: tuple[str, ...] = ()
    """The runs that it undid or redid, or the copy that it applied."""
    other_base: Snapshot | None = None
    """Of an apply, the `before` that its copy gets if the apply is undone or redone."""
    holds_more: bool = False
    """Of a copy, that `apply` has left something in it, which may exist nowhere else."""

    @property
    def is_restoration(self) -> bool:
        return self.kind in ("undo", "redo", "apply")


def new_run(kind: Kind, label: str, roots: Mapping[str, Path], before: Snapshot) -> Run:
    named = {name: str(root) for name, root in roots.items()}
    short = " ".join(label[:400].split())[:120]
    return Run(os.urandom(4).hex(), kind, short, time.time(), named, before)


def load_runs(store: Store) -> list[Run]:
    """Newest first."""
    runs = []
    for (record,) in store.database.execute("SELECT record FROM runs ORDER BY number DESC"):
        fields = marshal.loads(record)
        states = {n: Snapshot(*fields[n]) for n in ("before", "after", "other_base") if fields[n]}
        runs.append(Run(**fields | states))
    return runs


def save_run(store: Store, run: Run) -> None:
    fields = {n: tuple(v) if isinstance(v, Snapshot) else v for n, v in run._asdict().items()}
    store.database.execute(
        "INSERT INTO runs (id, record) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2",
        (run.id, encode(fields)),
    )


def drop_run(store: Store, run: Run) -> None:
    store.database.execute("DELETE FROM runs WHERE id = ?", (run.id,))
    _lease_file(store.folder, run.id).unlink(missing_ok=True)


class Lease:
    """Marks a run or a copy as in use. The kernel ends it with the process, even on `kill -9`."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._path = _lease_file(folder, run_id)
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._file)


def is_in_use(store: Store, run: Run) -> bool:
    with suppress(FileNotFoundError), _lease_file(store.folder, run.id).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lease_file(folder: Path, run_id: str) -> Path:
    return folder / f"{run_id}.lease"

"""Keeps stores within their limits. A copy with changes that were never applied always stays."""

import marshal
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from pinfold.isolation.checkpoints.runs import Run, drop_run, is_in_use, load_runs
from pinfold.isolation.checkpoints.scope import Limits
from pinfold.isolation.checkpoints.store import Entry, Store, is_file, is_folder, pieces
from pinfold.isolation.home import remove_tree

WORKSPACE_FILE = "workspace"
_DAY = 24 * 3600
_SLACK = 1.25
"""Trimming reads every tree, so it waits until a limit is passed by this much."""


def trim_if_due(store: Store, limits: Limits) -> None:
    runs = [run for run in load_runs(store) if run.kind != "copy"]
    record = store.folder / "trimmed-size"
    if not record.exists():
        record.write_text(str(store.size))
    growth = store.size - int(record.read_text() or 0)
    is_old = len(runs) > 1 and time.time() - runs[-1].started > limits.days * _DAY * _SLACK
    if is_old or len(runs) > limits.runs * _SLACK or growth > limits.history_bytes * (_SLACK - 1):
        trim(store, limits, keep_newest=True)
        record.write_text(str(store.size))


def trim(store: Store, limits: Limits, *, keep_newest: bool) -> list[Run]:
    """Drop the oldest runs that are past a limit, and the objects that only they held."""
    database, runs = store.database, load_runs(store)
    sizes = dict(database.execute("SELECT digest, length(data) FROM objects"))
    needed: set[bytes] = set()
    entered: set[bytes] = set()

    def keep(tops: Iterable[bytes]) -> set[bytes]:
        """The objects beneath these trees that were not yet needed."""
        found, pending = set(), list(tops)
        while pending:
            if (digest := pending.pop()) not in entered:
                entered.add(digest)
                found.add(digest)
                for entry in store.tree(Entry(stat.S_IFDIR, digest)).values():
                    if is_folder(entry):
                        pending.append(entry.content)
                    elif is_file(entry):
                        found.update(pieces(entry.content))
        return found - needed

    pinned = [run for run in runs if run.kind == "copy" or is_in_use(store, run)]
    others = [run for run in runs if run not in pinned]
    needed |= keep(
        marshal.loads(seen)[2] for (seen,) in database.execute("SELECT seen FROM folders")
    )
    needed |= keep(top for run in pinned for top in _tops(run))
    room = limits.history_bytes
    dropped: list[Run] = []
    for number, run in enumerate(others):
        more = set() if dropped else keep(_tops(run))
        room -= sum(sizes.get(digest, 0) for digest in more) if number else 0
        is_past = (
            room < 0 or number >= limits.runs or time.time() - run.started > limits.days * _DAY
        )
        if dropped or (is_past and not (keep_newest and number == 0)):
            dropped.append(run)
            drop_run(store, run)
        else:
            needed |= more
    unneeded = [(digest,) for digest in sizes.keys() - needed]
    database.executemany("DELETE FROM objects WHERE digest = ?", unneeded)
    store.commit()
    database.executescript("PRAGMA incremental_vacuum")
    return dropped


def remove_copy(store: Store, copy: Run) -> None:
    """With the runs that took place in it."""
    for run in load_runs(store):
        if run.place == copy.id:
            drop_run(store, run)
    store.database.execute("DELETE FROM folders WHERE place = ?", (copy.id,))
    store.commit()
    if (folder := store.folder / "copies" / copy.id).exists():
        remove_tree(folder)


def workspaces_in(stores: Path) -> list[Path]:
    records = sorted(stores.glob(f"*/{WORKSPACE_FILE}"))
    return [Path(os.fsdecode(record.read_bytes())) for record in records]


def _tops(run: Run) -> list[bytes]:
    return [state.top for state in (run.before, run.after, run.other_base) if state]

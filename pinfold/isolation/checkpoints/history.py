"""One workspace's runs: recording them, and finding them again. Every method blocks."""

import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.runs import (
    Kind,
    Lease,
    Run,
    drop_run,
    is_in_use,
    load_runs,
    new_run,
    save_run,
)
from pinfold.isolation.checkpoints.scan import scan
from pinfold.isolation.checkpoints.scope import Limits, Scope, path_in, roots_of
from pinfold.isolation.checkpoints.snapshot import Snapshot
from pinfold.isolation.checkpoints.store import Store, open_store, store_folder
from pinfold.isolation.checkpoints.summary import Summary, left_out_notice
from pinfold.isolation.checkpoints.trimming import WORKSPACE_FILE, trim_if_due
from pinfold.locations import cache_dir, default_agent_dir


class History:
    def __init__(self, workspace: Path, agent_dir: Path, limits: Limits | None = None) -> None:
        self.workspace, self.limits = workspace, limits or Limits()
        self.folder = store_folder(agent_dir, workspace)
        self._own_folders = [agent_dir, default_agent_dir(), cache_dir(), self.folder.parent]
        self._leases: dict[str, Lease] = {}

    @contextmanager
    def open(self) -> Iterator[Store]:
        with open_store(self.folder) as store:
            if not (record := self.folder / WORKSPACE_FILE).exists():
                record.write_bytes(os.fsencode(self.workspace))
            yield store

    def runs(self) -> list[Run]:
        """Newest first. One whose process is gone shows as killed."""
        if not self.folder.exists():
            return []
        with self.open() as store:
            return [_as_it_stands(store, run) for run in load_runs(store)]

    def begin(
        self,
        label: str,
        *,
        kind: Kind = "run",
        place: str = "",
        entry: str = "",
        skip: Collection[Path] = (),
        stop: threading.Event | None = None,
    ) -> tuple[Run, list[str]]:
        """Record the state before a run, in the workspace or the copy `place`, with notices."""
        with self.open() as store:
            runs = load_runs(store)
            if place:
                copy = pick(runs, place)
                roots, hidden = {n: Path(root) for n, root in copy.roots.items()}, copy.hidden
            else:
                roots = roots_of(self.workspace)
                hidden = self.paths_in(roots, skip)
            scope = Scope(store, self.on_disk(roots, place), self.limits, (), hidden)
            before = scan(store, scope, place, stop)
            earlier = [run for run in runs if run.place == place and run.kind != "copy"]
            for run in earlier:
                if not run.is_restoration and run.state == "open" and not is_in_use(store, run):
                    self._close(store, run._replace(state="killed"))
            run = new_run(kind, label, roots, before)._replace(
                place=place, entry=entry, hidden=hidden
            )
            save_run(store, run)
            store.commit()
            self._leases[run.id] = Lease(self.folder, run.id)
        known = earlier[0].before.left_out if earlier else {}
        return run, left_out_notice("Undo does not cover", before, known)

    def finish(self, run: Run) -> list[str]:
        """Record the state after it, and give notices. A run that changed nothing is forgotten."""
        try:
            with self.open() as store:
                summary = self._close(store, run._replace(state="done"))
                trim_if_due(store, self.limits)
                store.commit()
                return [] if run.place else summary.warnings()
        finally:
            self.release(run)

    def release(self, run: Run) -> None:
        if lease := self._leases.pop(run.id, None):
            lease.release()

    def forget(self, run: Run) -> None:
        with self.open() as store:
            drop_run(store, run)
            store.commit()
        self.release(run)

    def look(self, store: Store, run: Run, *earlier: Snapshot | None) -> Snapshot:
        """The present state of the folders in which a run took place, within its scope."""
        roots = self.on_disk({n: Path(root) for n, root in run.roots.items()}, run.place)
        # A large new file in a copy exists nowhere else.
        limits = self.limits._replace(file_bytes=sys.maxsize) if run.kind == "copy" else self.limits
        states = [run.before, *filter(None, earlier)]
        return scan(store, Scope(store, roots, limits, states, run.hidden), run.place)

    def end_state(self, store: Store, run: Run) -> Snapshot:
        """For a copy, and a run with no recorded end, that is the present one."""
        return run.after if run.after and run.kind != "copy" else self.look(store, run)

    def on_disk(self, roots: dict[str, Path], place: str) -> dict[str, Path]:
        return {name: self.folder / "copies" / place / name for name in roots} if place else roots

    def paths_in(self, roots: dict[str, Path], paths: Collection[Path]) -> tuple[str, ...]:
        """Pinfold's own folders are added: they may lie in a workspace, but are no part of it."""
        found = (path_in(roots, path.resolve()) for path in (*paths, *self._own_folders))
        return tuple(sorted({path for path in found if path and "/" in path}))

    def _close(self, store: Store, run: Run) -> Summary:
        after = self.look(store, run)
        summary = Summary(store, run.before, after)
        if summary.count:
            save_run(store, run._replace(after=after, changed=summary.count))
        else:
            drop_run(store, run)
        return summary


def pick(runs: list[Run], wanted: str) -> Run:
    """The run whose id starts so."""
    found = [run for run in runs if wanted and run.id.startswith(wanted.lower())]
    if len(found) != 1:
        problem = "Several runs match" if found else "This workspace has no run or copy"
        raise CheckpointError(f"{problem} {wanted!r}. `pinfold diff --list` shows them all.")
    return found[0]


def _as_it_stands(store: Store, run: Run) -> Run:
    is_killed = run.state == "open" and not is_in_use(store, run)
    return run._replace(state="killed") if is_killed else run

"""Private copies: plain folders beside the store, which stand in for the real ones."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends.threads import to_the_end
from pinfold.isolation.checkpoints.checkout import checkout
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import History, pick
from pinfold.isolation.checkpoints.runs import Lease, Run, is_in_use, load_runs, new_run, save_run
from pinfold.isolation.checkpoints.scan import scan
from pinfold.isolation.checkpoints.scope import Limits, Scope, path_in, roots_of
from pinfold.isolation.checkpoints.snapshot import Snapshot, edited
from pinfold.isolation.checkpoints.store import Entry, Store, stores_in
from pinfold.isolation.checkpoints.summary import Summary, left_out_notice
from pinfold.isolation.checkpoints.trimming import remove_copy, trim, workspaces_in
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.git.index import tracked_among
from pinfold.isolation.home import remove_tree
from pinfold.isolation.paths import access_to
from pinfold.isolation.plan import Notice, Plan


class CopyRequest(NamedTuple):
    label: str = ""
    resume: str | None = None
    """The id of a copy to go on in. If it is gone, a new one is made."""
    fork: bool = False
    """Go on in a duplicate of that copy."""
    limits: Limits = Limits()


class PrivateCopy:
    def __init__(self, history: History, run: Run, lease: Lease) -> None:
        self.history, self.id = history, run.id
        self._lease = lease
        real = {name: Path(root) for name, root in run.roots.items()}
        self.sources = {real[name]: copy for name, copy in history.on_disk(real, run.id).items()}

    async def patch(self) -> bytes:
        """Its changes to files, for `git apply`. This works after the sandbox has closed, too."""
        from pinfold.isolation.checkpoints.patch import patch_of

        def render() -> bytes:
            with self.history.open() as store:
                for run in load_runs(store):
                    if run.id == self.id:
                        return patch_of(store, run.before, self.history.end_state(store, run))
            return b""

        return await to_the_end(render)

    def close(self) -> list[str]:
        """A copy in which nothing has happened is removed."""
        try:
            with self.history.open() as store:
                run = refreshed(self.history, store, pick(load_runs(store), self.id))
                was_used = any(other.place == run.id != other.id for other in load_runs(store))
                if run.after and run.after.left_out.keys() - {*run.hidden}:
                    was_used = True
                if not (run.changed or run.holds_more or was_used):
                    remove_copy(store, run)
                store.commit()
        finally:
            self._lease.release()
        advice = f"Review with `pinfold diff {run.id}`, take over with `pinfold apply {run.id}`."
        return [f"The changes are in the copy {run.id}. {advice}"] if run.changed else []


@asynccontextmanager
async def open_copy(
    plan: Plan, agent_dir: Path, request: CopyRequest
) -> AsyncIterator[tuple[PrivateCopy, Plan]]:
    """The copy, and the plan that puts it in the workspace's place."""
    history = History(plan.workspace, agent_dir, request.limits)
    notices: list[str] = []
    made: list[PrivateCopy] = []

    def tell() -> None:
        while notices:
            plan.notify(Notice("warning", notices.pop(0)))

    try:
        try:
            await to_the_end(lambda: made.append(_provide(history, plan, request, notices)))
        except CheckpointError as error:
            raise SandboxUnavailable(f"No private copy could be made. {error}") from error
        tell()
        # Where the policy shows a folder around it, the real one must not show through.
        shown = {
            root: access for root in made[0].sources if (access := access_to(plan.paths, root))
        }
        paths = dict(sorted({**plan.paths, **shown}.items()))
        yield made[0], replace(plan, paths=paths, sources=made[0].sources)
    finally:
        if made:
            await to_the_end(lambda: notices.extend(made[0].close()))
            tell()


def refreshed(history: History, store: Store, copy: Run) -> Run:
    after = history.look(store, copy)
    copy = copy._replace(
        after=after, changed=Summary(store, copy.before, after).count, state="done"
    )
    save_run(store, copy)
    return copy


def discard(history: History, copy: Run) -> None:
    with history.open() as store:
        if is_in_use(store, copy):
            raise CheckpointError(f"The copy {copy.id} is in use. End its session first.")
        remove_copy(store, copy)


def prune(agent_dir: Path, limits: Limits) -> list[str]:
    """Trim every store, and remove the copies that have nothing left to apply."""
    removed = []
    for workspace in workspaces_in(stores_in(agent_dir)):
        history = History(workspace, agent_dir, limits)
        with history.open() as store:
            runs = load_runs(store)
            for copy in (run for run in runs if run.kind == "copy" and not is_in_use(store, run)):
                is_there = (history.folder / "copies" / copy.id).exists()
                if not (is_there and (copy.holds_more or refreshed(history, store, copy).changed)):
                    remove_copy(store, copy)
                    removed.append(f"the copy {copy.id} of {workspace}")
            # What a kill left of a copy that was being made or removed.
            for folder in history.folder.glob("copies/*"):
                if folder.name not in {run.id for run in runs}:
                    remove_tree(folder)
            if dropped := trim(store, limits, keep_newest=False):
                removed.append(f"{len(dropped)} old checkpoints of {workspace}")
            if not load_runs(store):
                store.database.execute("DELETE FROM folders")
                trim(store, limits, keep_newest=False)
    return removed


def _provide(history: History, plan: Plan, request: CopyRequest, notices: list[str]) -> PrivateCopy:
    with history.open() as store:
        old = next((run for run in load_runs(store) if run.id == request.resume), None)
        if request.resume and not old:
            notices.append("This session's copy is gone, so it gets a new one of the workspace.")
        if old and not request.fork:
            if is_in_use(store, old):
                raise CheckpointError(
                    f"The copy {old.id} is in use. Fork the session to work beside it."
                )
            run = old._replace(state="open")
        else:
            run = _make(history, store, plan, request.label, old)
            notices += left_out_notice("The copy leaves out", run.before)
        save_run(store, run)
        store.commit()
        return PrivateCopy(history, run, Lease(history.folder, run.id))


def _make(history: History, store: Store, plan: Plan, label: str, original: Run | None) -> Run:
    roots = roots_of(plan.workspace)
    masks = [path for path, access in plan.paths.items() if access == "hide"]
    hidden = history.paths_in(roots, masks)
    if original:
        base, content = original.before, history.look(store, original)
        roots = {name: Path(root) for name, root in original.roots.items()}
        hidden = original.hidden
    else:
        base = content = scan(store, Scope(store, roots, history.limits, (), hidden))
    read_only = (path_in(roots, path) for path, access in plan.paths.items() if access == "read")
    protected = tuple(path for path in read_only if path and "/" in path)
    run = new_run("copy", label, roots, base)
    run = run._replace(place=run.id, hidden=hidden, protected=protected)
    dated = history.on_disk(roots, original.id if original else "")

    def dates(path: str) -> tuple[int, int] | None:
        """Or `make` would not know which of its products are out of date."""
        name, _, rest = path.partition("/")
        with suppress(OSError):
            status = os.lstat(f"{dated[name]}/{rest}")
            return status.st_atime_ns, status.st_mtime_ns
        return None

    inside = [path for path in masks if path.is_relative_to(plan.workspace)]
    content = edited(store, content, _stand_ins(store, plan.workspace, roots, inside))
    nothing = Snapshot(store.put_tree({}), {})
    checkout(store, history.on_disk(roots, run.id), nothing, content, dates=dates)
    return run


def _stand_ins(
    store: Store, workspace: Path, roots: dict[str, Path], masks: list[Path]
) -> dict[str, Entry | None]:
    """Empty and unreadable, for hidden paths that git tracks. It would commit their absence."""
    return {
        str(path_in(roots, path)): Entry(0o040000, b"") if path.is_dir() else store.put_file(b"", 0)
        for path in (tracked_among(masks, workspace) if masks else ())
        if os.path.lexists(path)
    }

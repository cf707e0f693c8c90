"""Undo and apply: first a plan, which writes nothing, and then its execution."""

import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinfold.isolation.checkpoints.checkout import DRAFT, checkout
from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.gitfiles import GitView, by_git_folder
from pinfold.isolation.checkpoints.gitmerge import GitMerge
from pinfold.isolation.checkpoints.history import History, pick
from pinfold.isolation.checkpoints.intake import take_harmless
from pinfold.isolation.checkpoints.merge import Merge, OnConflict
from pinfold.isolation.checkpoints.runs import Kind, Run, is_in_use, load_runs, new_run, save_run
from pinfold.isolation.checkpoints.scope import CAN_BE_REBUILT, HIDDEN
from pinfold.isolation.checkpoints.snapshot import Snapshot, changes, find, lineage, shown
from pinfold.isolation.checkpoints.store import Store, is_folder
from pinfold.isolation.checkpoints.summary import Summary, quoted


@dataclass
class Restoration:
    """What would be done. It holds no lock, so it can wait for a person's answer."""

    kind: Kind
    runs: Sequence[Run]
    """Each is undone, or if it already is, redone. Or the one copy to apply."""
    choice: OnConflict
    lines: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_unsure(self) -> bool:
        """Whether the user's own edits may be among what it reverts. Show it to them first."""
        runs = [run for run in self.runs if run.kind in ("run", "background")]
        return any(run.state != "done" or run.kind == "background" for run in runs)

    @property
    def is_blocked(self) -> bool:
        return bool(self.conflicts) and self.choice == "stop"

    def describe(self) -> str:
        remarks = [
            f"{word:8} {quoted(shown(path))} ({why})"
            for word, paths in (("left", self.left), ("conflict", self.conflicts))
            for path, why in sorted(paths.items())
        ]
        return "\n".join([*self.lines, *remarks])


def plan_undo(
    history: History,
    wanted: str | None = None,
    *,
    redo: bool = False,
    place: str = "",
    choice: OnConflict = "stop",
) -> Restoration:
    """Without an id, the newest run that is not yet undone; with `redo`, the newest undo."""
    runs = history.runs()
    if wanted:
        run = pick(runs, wanted)
        if run.kind == "copy":
            raise CheckpointError(
                f"{run.id} is a copy. Drop it with `pinfold apply --discard {run.id}`."
            )
        if run.undone and not redo:
            raise CheckpointError(
                f"{run.id} is already undone. Bring it back with --redo {run.id}."
            )
        if redo and not run.undone and run.kind != "undo":
            raise CheckpointError(f"{run.id} is not undone, so there is nothing to redo.")
    else:
        kinds = ("undo",) if redo else ("run", "apply")
        here = (run for run in runs if run.place == place and not run.undone)
        found = next((run for run in here if run.kind in kinds or _is_cut_short(run)), None)
        if found is None:
            raise CheckpointError(
                f"There is nothing to {'redo' if redo else 'undo'} in {history.workspace}."
            )
        run = found
    return plan(
        history, Restoration("redo" if redo or run.kind == "undo" else "undo", [run], choice)
    )


def plan_apply(
    history: History, wanted: str | None = None, choice: OnConflict = "stop"
) -> Restoration:
    """Without an id, the newest copy that has changes."""
    runs = history.runs()
    copy = pick_copy(runs, wanted)
    cut_short = (run for run in runs if _is_cut_short(run) and run.flips == (copy.id,))
    return plan(history, Restoration("apply", [next(cut_short, copy)], choice))


def pick_copy(runs: list[Run], wanted: str | None) -> Run:
    copies = [run for run in runs if run.kind == "copy"]
    if wanted:
        return pick(copies, wanted)
    for copy in copies:
        if copy.changed or copy.state != "done":
            return copy
    raise CheckpointError("No copy of this workspace has changes. Make one with --copy.")


def plan(history: History, restoration: Restoration) -> Restoration:
    with history.open() as store:
        _work_out(history, store, restoration)
        store.commit()
    return restoration


def execute(history: History, planned: Restoration) -> Run:
    """Raises `CheckpointError`, with nothing written, on a conflict or if the plan is out of date.

    The state before and the goal are stored first, so the same command finishes it after a kill.
    """
    with history.open() as store:
        began = time.time_ns()
        fresh = Restoration(planned.kind, planned.runs, planned.choice)
        record, now, goal = _work_out(history, store, fresh)
        if fresh.is_blocked:
            raise CheckpointError(
                "Nothing was changed, because of conflicts. With `--on-conflict keep` they stay "
                "as they are now; with `--on-conflict overwrite` files are replaced, undoably."
            )
        if fresh.lines != planned.lines:
            raise CheckpointError(
                "Nothing was changed: the files have changed meanwhile. Try again."
            )
        save_run(store, record)
        store.commit()
        roots = history.on_disk({n: Path(root) for n, root in record.roots.items()}, record.place)
        try:
            checkout(store, roots, now, goal, unchanged_since_ns=began)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error} Put that right, and repeat this command to finish."
            ) from None
        record = _flip_others(store, record._replace(state="done"))
        save_run(store, record)
        store.commit()
    return record


def _is_cut_short(run: Run) -> bool:
    return run.is_restoration and run.state != "done"


def _work_out(
    history: History, store: Store, restoration: Restoration
) -> tuple[Run, Snapshot, Snapshot]:
    """Fills in the plan. Gives the record to keep of it, the present state, and the goal."""
    known = load_runs(store)
    runs = [pick(known, run.id) for run in restoration.runs]
    if [run.undone for run in runs] != [run.undone for run in restoration.runs]:
        raise CheckpointError("Nothing was changed: someone else has just done this.")
    first = runs[0]
    place = "" if first.kind == "copy" else first.place
    for run in known:
        if run.place == place and run.kind == "run" and is_in_use(store, run):
            raise CheckpointError(f"The run {run.id} ({run.label}) is under way. Let it end first.")
    ends = [history.end_state(store, run) for run in runs]
    scope = first._replace(kind="run", place=place)
    now = goal = history.look(store, scope, *ends, *(run.before for run in runs))
    for run, end in zip(runs, ends, strict=True):
        is_forward = run.kind == "copy" or run.undone or _is_cut_short(run)
        base, target = (run.before, end) if is_forward else (end, run.before)
        merge = Merge(store, base, target, goal, restoration.choice)
        if _is_cut_short(run):
            _finish(merge)
        else:
            _carry_over(merge, run)
        goal = merge.result()
        restoration.conflicts |= merge.conflicts
        restoration.left |= merge.left | _not_covered(run, end)
        if run.kind == "copy":
            save_run(store, run._replace(after=end, holds_more=run.holds_more or bool(merge.left)))
    summary = Summary(store, now, goal)
    restoration.lines = summary.lines()
    restoration.warnings = summary.host_run_notice() if restoration.kind == "apply" else []
    if _is_cut_short(first):
        restoration.kind = first.kind
        return first, now, goal
    record = new_run(
        restoration.kind, first.label, {n: Path(r) for n, r in first.roots.items()}, now
    )
    return (
        record._replace(
            after=goal,
            changed=summary.count,
            place=place,
            hidden=first.hidden,
            flips=tuple(run.id for run in runs),
            other_base=_next_base(first, ends[0], restoration) if first.kind == "copy" else None,
        ),
        now,
        goal,
    )


def _carry_over(merge: Merge, run: Run) -> None:
    store, roots = merge.store, {name: Path(root) for name, root in run.roots.items()}
    base, target = GitView(store, merge.base), GitView(store, merge.target)
    found = changes(store, merge.base, merge.target)
    groups = (
        by_git_folder(found, base) if run.kind == "copy" else by_git_folder(found, base, target)
    )
    if run.kind == "copy":
        take_harmless(merge, groups.pop(""), roots, run.protected)
    for change in groups.pop("", ()):
        merge.take(change)
    # Outer ones first: whether a worktree's index moves depends on its branch.
    for git, inside in sorted(groups.items()):
        repository = GitMerge(merge, git, inside, roots)
        if run.kind == "copy":
            repository.adopt(spare_branch=f"pinfold-{run.id}")
        else:
            repository.revert()


def _finish(merge: Merge) -> None:
    """Go on where a restoration was killed. A file may be missing, a folder in a passing mode."""
    merge.choice = "keep"
    found = changes(merge.store, merge.base, merge.target)
    for change in found:
        now = merge.now(change.path)
        is_halfway = now is None or (is_folder(now) and is_folder(change.new))
        merge.take(change._replace(old=now) if is_halfway else change)
    for folder in {above for change in found for above in lineage(change.path.rpartition("/")[0])}:
        now, wanted = merge.now(folder), find(merge.store, merge.target, folder)
        if now and wanted and is_folder(wanted) and now.mode == wanted.mode | stat.S_IRWXU:
            merge.edits[folder] = wanted
        if merge.now(f"{folder}/{DRAFT}"):
            merge.edits[f"{folder}/{DRAFT}"] = None


def _not_covered(run: Run, end: Snapshot) -> dict[str, str]:
    """What a run changed, as far as can be told, where nothing is recorded."""
    before = {} if run.kind == "copy" else run.before.left_out
    differing = before.items() ^ end.left_out.items()
    expected = (HIDDEN, CAN_BE_REBUILT)
    return {path: f"not recorded: {why}" for path, (why, _) in differing if why not in expected}


def _next_base(copy: Run, end: Snapshot, restoration: Restoration) -> Snapshot:
    """Changes that met a conflict must go on showing as the copy's."""
    return copy.before if restoration.conflicts else end._replace(left_out=copy.before.left_out)


def _flip_others(store: Store, record: Run) -> Run:
    """Mark what a restoration has undone or redone, and what that had itself undone."""
    for run_id in record.flips:
        run = next((run for run in load_runs(store) if run.id == run_id), None)
        if run and run.kind == "copy" and record.other_base:
            base, record = record.other_base, record._replace(other_base=run.before)
            left = Summary(store, base, run.after or base).count
            save_run(store, run._replace(before=base, changed=left))
        elif run:
            # A killed run ends where it was when it was undone.
            state = "killed" if run.state == "open" else run.state
            run = run._replace(undone=not run.undone, after=run.after or record.before, state=state)
            save_run(store, _flip_others(store, run))
    return record

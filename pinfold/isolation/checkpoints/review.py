"""What a run or a copy has changed, for a person or for `git apply`."""

import os
import time
from typing import Literal

from pinfold.isolation.checkpoints.errors import CheckpointError
from pinfold.isolation.checkpoints.history import History, pick
from pinfold.isolation.checkpoints.patch import patch_of
from pinfold.isolation.checkpoints.runs import Run, load_runs
from pinfold.isolation.checkpoints.summary import Summary, left_out_notice, quoted

Form = Literal["stat", "full", "patch"]


def latest_run(runs: list[Run]) -> Run:
    """The newest whose changes stand."""
    for run in runs:
        has_changes = run.changed or run.state != "done"
        if run.kind in ("run", "apply", "copy") and has_changes and not run.undone:
            return run
    raise CheckpointError("There are no changes to show.")


def review(history: History, wanted: str, form: Form) -> bytes:
    with history.open() as store:
        run = pick(load_runs(store), wanted)
        end = history.end_state(store, run)
        store.commit()
        if form == "patch":
            return patch_of(store, run.before, end)
        lines = Summary(store, run.before, end).lines()
        lines += left_out_notice("Not recorded", end if run.kind != "copy" else run.before)
        summary = os.fsencode("".join(f"{line}\n" for line in lines))
        files = patch_of(store, run.before, end, binary=False) if form == "full" else b""
        return summary + b"\n" * bool(files) + files


def headline(run: Run) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started))
    count = f"{run.changed} change{'s' * (run.changed != 1)}"
    state = {"open": "under way", "killed": "killed", "done": count}[run.state]
    label = run.label if run.label.isprintable() else quoted(run.label)
    return f"{run.id}  {when}  {run.kind:5} {'undone' if run.undone else state:11} {label}".rstrip()

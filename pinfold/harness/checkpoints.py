"""Says when to record the workspace. Until a run's first change, nothing of the store is loaded."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from pinfold.isolation import Notice, Sandbox, SandboxUnavailable
from pinfold.isolation.backends.threads import to_the_end
from pinfold.isolation.paths import access_to, is_within
from pinfold.isolation.plan import Notify

if TYPE_CHECKING:
    from pinfold.core.session import Session
    from pinfold.harness.project import Project
    from pinfold.isolation.checkpoints.history import History
    from pinfold.isolation.checkpoints.merge import OnConflict
    from pinfold.isolation.checkpoints.restoring import Restoration
    from pinfold.isolation.checkpoints.runs import Kind, Run

# If the sandbox closes this soon after a run, what its processes wrote meanwhile is the run's.
_SAME_RUN_SECONDS = 2


class Checkpoints:
    """Give it to `open_project_sandbox`. Its methods for looking back raise `CheckpointError`.

    Changes outside any `run` block make one run, called `label`, that ends with the sandbox.
    """

    def __init__(self, project: "Project", notify: Notify, label: str = "") -> None:
        self.label = label
        self.session: Callable[[], Session] | None = None
        """Gives the session on whose entries runs hang."""
        self.sandbox: Sandbox
        self._project, self._notify = project, notify
        self._lock = asyncio.Lock()
        self._labels: list[str] = []
        self._current: Run | None = None
        self._previous: Run | None = None
        self._is_recorded = False
        self._told: set[str] = set()

    # Recording

    @asynccontextmanager
    async def run(self, label: str) -> AsyncIterator[None]:
        """One run. Blocks that overlap make one together."""
        self._is_recorded &= bool(self._labels)
        self._labels.append(label)
        try:
            yield
        finally:
            self._labels.remove(label)
            if not self._labels:
                await self._end_run()

    async def before_change(self) -> None:
        if self._is_recorded or not self._is_needed:
            return
        async with self._lock:
            if not self._is_recorded:
                await self._finish()
                await self._begin("run" if self._labels or not self.session else "background")

    async def close(self) -> None:
        """For when the sandbox is gone."""
        async with self._lock:
            current, previous = self._current, self._previous
            is_recent = current and time.time() - current.started < _SAME_RUN_SECONDS
            if current and previous and current.kind == "background" and is_recent:
                await to_the_end(lambda: self._history.forget(current))
                self._current = previous
            await self._finish()

    @cached_property
    def _is_needed(self) -> bool:
        plan = self.sandbox.plan
        if self.sandbox.copy and not self.session:
            return False  # The copy is all that there is to review or drop.
        inner = (access for path, access in plan.paths.items() if is_within(path, plan.workspace))
        return "write" in (access_to(plan.paths, plan.workspace), *inner)

    async def _end_run(self) -> None:
        was_recorded, self._is_recorded = self._is_recorded, False
        try:
            await self.sandbox.bring_home()
        finally:
            if was_recorded:
                async with self._lock:
                    self._previous = self._current
                    await self._finish()
                    if not self.sandbox.is_idle and not self._labels:
                        with suppress(SandboxUnavailable):
                            await self._begin("background")

    async def _begin(self, kind: "Kind") -> None:
        label = next(iter(self._labels), self.label if kind == "run" else "between runs")
        session, stop = self.session and self.session(), threading.Event()
        skip = [session.path] if session and session.path else []
        entry, notices = self._leaf() if kind == "run" else "", []

        def begin() -> None:
            self._current, found = self._history.begin(
                label, kind=kind, place=self._place, entry=entry, skip=skip, stop=stop
            )
            notices.extend(found)

        work = asyncio.ensure_future(to_the_end(begin))
        try:
            await asyncio.shield(work)
        except OSError as error:
            message = f"Nothing was changed, since no checkpoint could be made. {error}"
            raise SandboxUnavailable(message) from error
        except asyncio.CancelledError:
            stop.set()
            with suppress(OSError):
                await work
            raise
        self._is_recorded = kind == "run" or not self._labels
        self._told.clear()
        self._tell(notices)

    async def _finish(self) -> None:
        if (run := self._current) is None:
            return
        self._current, self._is_recorded = None, False
        if run.kind == "run" and self._previous is run:
            run = run._replace(entry=self._leaf())
        try:
            self._tell(await to_the_end(lambda: self._history.finish(run)))
        except OSError as error:
            self._tell([f"The run's end was not recorded, but it can still be undone. {error}"])

    def _tell(self, messages: list[str]) -> None:
        for message in messages:
            if message not in self._told:
                self._notify(Notice("warning", message))
        self._told = set(messages)

    def _leaf(self) -> str:
        return (self.session and self.session().leaf_id) or ""

    @property
    def _place(self) -> str:
        return self.sandbox.copy.id if self.sandbox.copy else ""

    @cached_property
    def _history(self) -> "History":
        from pinfold.isolation.checkpoints.history import History

        project = self._project
        return History(project.workspace, project.agent_dir, project.settings.checkpoints.limits)

    # Looking back. In a private copy, these are about the runs in that copy.

    async def runs(self) -> list["Run"]:
        """Newest first."""
        runs = await to_the_end(self._history.runs)
        return [run for run in runs if run.place == self._place and run.kind != "copy"]

    async def diff(self, id: str | None = None, *, stat: bool = False) -> str:
        """What a run changed: by default the one that `plan_undo` would take. Untrusted text."""
        from pinfold.isolation.checkpoints.review import latest_run, review

        wanted = id or latest_run(await self.runs()).id
        text = await to_the_end(lambda: review(self._history, wanted, "stat" if stat else "full"))
        return text.decode(errors="replace")

    async def plan_undo(
        self, id: str | None = None, *, redo: bool = False, on_conflict: "OnConflict" = "stop"
    ) -> "Restoration":
        from pinfold.isolation.checkpoints.restoring import plan_undo

        return await to_the_end(
            lambda: plan_undo(self._history, id, redo=redo, place=self._place, choice=on_conflict)
        )

    async def plan_move(
        self, session: "Session", entry_id: str, *, on_conflict: "OnConflict" = "stop"
    ) -> "Restoration | None":
        """How the files would follow `agent.navigate(entry_id)`. None if they need not move."""
        from pinfold.core.session import rewind_point
        from pinfold.isolation.checkpoints.restoring import Restoration, plan

        tree, (point, _) = session.tree, rewind_point(session, entry_id)
        here, there = (set(tree.ancestry(tree.number_of(e))) for e in (session.leaf_id, point))
        runs = [run for run in await self.runs() if run.entry and run.entry in tree]
        back = [r for r in runs if not r.undone and tree.number_of(r.entry) not in there]
        forth = [r for r in runs if r.undone and tree.number_of(r.entry) in there - here]
        if not back and not forth:
            return None
        move = Restoration("undo", [*back, *reversed(forth)], on_conflict)
        return await to_the_end(lambda: plan(self._history, move))

    async def restore(self, restoration: "Restoration") -> None:
        """Carry a plan out. On a conflict, or if the plan is out of date, nothing is written."""
        from pinfold.isolation.checkpoints.restoring import execute

        async with self._lock:
            # Or the restoration itself would count as the work of a background process.
            was_watching = self._current is not None and not self._labels
            if was_watching:
                await self._finish()
            self._previous = None
            try:
                await to_the_end(lambda: execute(self._history, restoration))
            finally:
                await self.sandbox.send_out()
                if was_watching and not self.sandbox.is_idle:
                    await self._begin("background")

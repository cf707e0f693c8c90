"""Runs and copies without a sandbox: the test itself plays the agent."""

import os
import stat
from contextlib import asynccontextmanager, contextmanager

from pinfold.isolation import Policy
from pinfold.isolation.checkpoints import restoring
from pinfold.isolation.checkpoints.copies import CopyRequest, open_copy
from pinfold.isolation.plan import make_plan
from tests.support.scenes import on_host


def state(folder, skip=()):
    """Every name, mode, link target and byte."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        for path in (os.path.join(parent, name) for name in folders + files if name not in skip):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = oct(mode), content
    return found


class Desk:
    def __init__(self, history):
        self.history, self.workspace, self.heard = history, history.workspace, []

    def sh(self, command):
        return on_host(self.workspace, command)

    @contextmanager
    def recording(self):
        run, notices = self.history.begin("test")
        yield run
        self.heard += notices + self.history.finish(run)

    def run(self, command):
        with self.recording() as run:
            self.sh(command)
        return run

    def undo(self, id=None, **options):
        return self._carry_out(restoring.plan_undo(self.history, id, **options))

    def apply(self, id=None, **options):
        return self._carry_out(restoring.plan_apply(self.history, id, **options))

    @asynccontextmanager
    async def copy(self, **policy):
        plan = make_plan(self.workspace, self.workspace, Policy(**policy), lambda notice: None)
        agent_dir = self.history.folder.parent.parent
        async with open_copy(plan, agent_dir, CopyRequest()) as (copy, plan):
            copy.folder = plan.source(self.workspace)
            yield copy

    async def attempt(self, command, **policy):
        async with self.copy(**policy) as copy:
            on_host(copy.folder, command)
        return copy

    def _carry_out(self, plan):
        restoring.execute(self.history, plan)
        return plan

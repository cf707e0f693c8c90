"""No boundary: commands run as the user, with only their environment cleaned."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.local import (
    child_worker,
    find_ripgrep,
    refuse_limits,
    worker_command,
)
from pinfold.isolation.plan import Plan

_KEPT = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TERM", "TZ")


class HostBackend(Backend):
    name = "host"
    has_shell = True
    confines = False

    async def check(self, plan: Plan) -> None:
        refuse_limits(plan, self.name, "read_only", "hide", "memory", "cpus", "processes")

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        async with child_worker(worker_command(), environment, find_ripgrep(plan)) as started:
            yield replace(started, elsewhere="write")

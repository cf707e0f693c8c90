"""No boundary: commands run as the user, with only their environment cleaned.

Root can name another user for them, which is how a job that is already in a container keeps the
model's key from its commands.
"""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.local import (
    child_worker,
    find_ripgrep,
    refuse_container_options,
    refuse_limits,
    worker_command,
)
from pinfold.isolation.backends.other_user import OtherUser
from pinfold.isolation.backends.threads import to_the_end
from pinfold.isolation.plan import Plan

_KEPT = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TERM", "TZ")


class HostBackend(Backend):
    name = "host"
    has_shell = True
    confines = False

    def __init__(self, user: str | None = None, *, secrets: Sequence[Path] = ()) -> None:
        """With a `user`, commands and file tools run as that user, who owns the writable paths
        for as long as the sandbox is open, and cannot read the files in `secrets`.
        """
        self._user, self._secrets = user, secrets

    async def check(self, plan: Plan) -> None:
        refuse_container_options(plan, self.name)
        refuse_limits(plan, self.name, "read_only", "hide", "memory", "cpus", "processes")
        if self._user:
            OtherUser(self._user).check(plan, self._secrets)

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        identity: dict[str, Any] = {}
        async with AsyncExitStack() as stack:
            if self._user:
                user, loan = OtherUser(self._user), ExitStack()
                stack.push_async_callback(to_the_end, loan.close)
                await to_the_end(lambda: loan.enter_context(user.owning(plan)))
                environment |= user.environment
                identity = user.popen_options
            worker = child_worker(worker_command(), environment, find_ripgrep(plan), **identity)
            yield replace(await stack.enter_async_context(worker), elsewhere="write")

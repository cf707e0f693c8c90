"""No commands at all: the model's only code is JavaScript, and file tools keep to the policy."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.local import (
    child_worker,
    find_ripgrep,
    refuse_container_options,
    worker_command,
)
from pinfold.isolation.plan import Plan


class WasmBackend(Backend):
    name = "wasm"
    runs_commands = False
    has_shell = False
    takes_copy = True

    async def check(self, plan: Plan) -> None:
        refuse_container_options(plan, self.name)

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        environment = {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
        async with child_worker(worker_command(), environment, find_ripgrep(plan)) as started:
            yield replace(started, elsewhere="hide")

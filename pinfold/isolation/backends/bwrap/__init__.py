"""One bubblewrap sandbox, with the user's own toolchains."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import replace

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.bwrap import limits, seccomp
from pinfold.isolation.backends.bwrap.layout import RIPGREP, Layout
from pinfold.isolation.backends.bwrap.prelude import confined_worker
from pinfold.isolation.backends.bwrap.probe import ISOLATION, Bubblewrap, find_bubblewrap
from pinfold.isolation.backends.bwrap.system import is_reachable
from pinfold.isolation.backends.local import child_worker, refuse_container_options
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Plan
from pinfold.isolation.supervisor import START_TIMEOUT


class BwrapBackend(Backend):
    name = "bwrap"
    has_shell = True
    takes_copy = True
    _bubblewrap: Bubblewrap | None = None

    async def check(self, plan: Plan) -> None:
        refuse_container_options(plan, self.name)
        self._bubblewrap = find_bubblewrap(plan)
        limits.require_enforceable(plan)
        _require_own_workspace(plan)

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        bubblewrap = self._bubblewrap or find_bubblewrap(plan)
        # Only trying tells whether this kernel and these file systems can have overlays, and
        # whether systemd answers.
        for limiter in limits.limiters(plan):
            for overlays in (True, False) if bubblewrap.has_overlays else (False,):
                async with _attempt(bubblewrap, plan, limiter, overlays) as started:
                    if await _is_ready(started):
                        yield started
                        return
                    cause = await started.last_words()
        find_bubblewrap(plan, afresh=True)  # It explains a denial of namespaces better.
        raise SandboxUnavailable(f"The bwrap sandbox did not start: {cause}")


def _require_own_workspace(plan: Plan) -> None:
    status = plan.workspace.stat()
    needed = stat.S_IROTH if plan.policy.read_only else stat.S_IWOTH
    is_closed = status.st_uid != 0 and not status.st_mode & needed
    if os.getuid() == 0 and (is_closed or not is_reachable(plan.workspace)):
        raise SandboxUnavailable(
            f"{plan.workspace} is another user's, and under bubblewrap root has no power over "
            "their files. Run Pinfold as that user, or use --sandbox docker."
        )


@asynccontextmanager
async def _attempt(
    bubblewrap: Bubblewrap, plan: Plan, limiter: limits.Limiter, overlays: bool
) -> AsyncIterator[Started]:
    async with AsyncExitStack() as lifetime:
        launcher = await lifetime.enter_async_context(limiter)
        with ExitStack() as launch:
            descriptors: list[int] = []

            def send(data: bytes) -> str:
                """The number of a descriptor from which bubblewrap can read `data`."""
                descriptors.append(descriptor := os.memfd_create("pinfold"))
                launch.callback(os.close, descriptor)
                os.pwrite(descriptor, data, 0)
                return str(descriptor)

            layout = lifetime.enter_context(Layout(plan, send, overlays=overlays))
            options = [*ISOLATION, *layout.options()]
            program = seccomp.program()
            options += ["--seccomp", send(program)] if program else ["--disable-userns"]
            packed = send(b"".join(os.fsencode(option) + b"\0" for option in options))
            argv = [*launcher.command, bubblewrap.program, "--args", packed, *confined_worker(plan)]
            # `--die-with-parent` follows the thread, so this must not move to an executor's.
            started = await lifetime.enter_async_context(
                child_worker(argv, launcher.environment, RIPGREP, pass_fds=descriptors)
            )
        yield replace(started, private=layout.private, environment=layout.environment)


async def _is_ready(started: Started) -> bool:
    started.connection.setblocking(False)
    async with asyncio.timeout(START_TIMEOUT):
        with suppress(ConnectionError):
            return bool(await asyncio.get_running_loop().sock_recv(started.connection, 1))
    return False

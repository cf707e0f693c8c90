"""Puts a sandbox together from a backend, a policy and a workspace."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.isolation.backends import choose_backend
from pinfold.isolation.backends.base import Backend
from pinfold.isolation.ceiling import read_ceiling, require_boundary, under_ceiling
from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.layers import readable_under
from pinfold.isolation.network.companions import network_companions
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.plan import Notify, Plan, find_workspace, make_plan
from pinfold.isolation.policy import Policy
from pinfold.isolation.protections import protected
from pinfold.isolation.sandbox import Sandbox, StrPath
from pinfold.isolation.supervisor import Supervisor
from pinfold.isolation.watch import file_companions
from pinfold.locations import default_agent_dir

if TYPE_CHECKING:
    from pinfold.isolation.checkpoints.copies import CopyRequest


@asynccontextmanager
async def open_sandbox(
    backend: str | Backend = "auto",
    *,
    workspace: StrPath | None = None,
    cwd: StrPath | None = None,
    policy: Policy | None = None,
    image: str | None = None,
    runtime: str | None = None,
    agent_dir: StrPath | None = None,
    also_read: Sequence[str] = (),
    notify: Notify = lambda notice: None,
    uplink: Uplink | None = None,
    wait: bool = True,
    copy: bool = False,
    which_copy: "Callable[[], CopyRequest] | None" = None,
    checkpoint: Callable[[], Awaitable[None]] | None = None,
) -> AsyncIterator[Sandbox]:
    """Open a sandbox. When the block ends, so does everything in it.

    `cwd` defaults to the workspace, and the workspace to the repository around `cwd`. Raises
    `SandboxUnavailable` if the backend fails its check. Without `wait`, the worker starts in
    the background, and a failure to start is raised by the first call. An `uplink` replaces
    how the proxy resolves, dials, and asks about hosts that the policy does not allow.
    `agent_dir` is kept from the sandbox, as the default agent folder always is. With `copy`, or
    on a remote backend, a private copy stands in for the workspace: a new one, unless
    `which_copy` says otherwise. `checkpoint` is awaited before each command and write.
    `also_read` are the caller's own paths, such as skills: readable as far as the ceiling and
    `hide` allow, but no part of `sandbox.policy`.
    """
    folder = Path(cwd or workspace or ".").resolve()
    root = Path(workspace).resolve() if workspace else find_workspace(folder)
    policy = policy or Policy()
    if ceiling := read_ceiling():
        policy = under_ceiling(policy, ceiling, folder, notify)
        also_read = readable_under(ceiling, also_read, folder)
    wider = policy.model_copy(update={"allow_read": (*policy.allow_read, *also_read)})
    plan = replace(make_plan(root, folder, wider, notify, image, runtime), policy=policy)
    plan = replace(plan, asks_for_hosts=uplink is not None and type(uplink).ask is not Uplink.ask)
    chosen = await choose_backend(backend, plan)
    if ceiling:
        require_boundary(ceiling, chosen)
    if chosen.confines:
        plan = protected(plan, chosen, Path(agent_dir) if agent_dir else None)
    plan, private = replace(plan, is_recorded=checkpoint is not None), None
    async with AsyncExitStack() as stack:
        if copy or chosen.is_remote:
            from pinfold.isolation.checkpoints.copies import CopyRequest, open_copy

            _require_copies(chosen)
            keeper = Path(agent_dir) if agent_dir else default_agent_dir()
            request = (which_copy or CopyRequest)()
            private, plan = await stack.enter_async_context(open_copy(plan, keeper, request))
        companions = _companions(chosen, plan, uplink)
        supervisor = Supervisor(chosen, plan, companions)
        sandbox = Sandbox(chosen, plan, supervisor, companions)
        sandbox.copy, sandbox.checkpoint = private, checkpoint
        stack.push_async_callback(_close, supervisor, companions)
        stack.push_async_callback(sandbox.bring_home)
        supervisor.launch()
        # Either way the start is under way before the caller goes on with work of its own.
        await (supervisor.worker() if wait or chosen.is_remote else asyncio.sleep(0))
        yield sandbox


def _require_copies(backend: Backend) -> None:
    if not (backend.takes_copy or backend.is_remote):
        raise SandboxUnavailable(
            f"The {backend.name} backend cannot keep the real workspace out of reach, so it "
            "cannot work on a copy. Choose another with --sandbox, or drop --copy."
        )


async def _close(supervisor: Supervisor, companions: list[Companion]) -> None:
    await supervisor.close()
    for companion in companions:
        companion.after_change()
        companion.close()


def _companions(backend: Backend, plan: Plan, uplink: Uplink | None) -> list[Companion]:
    companions = [*backend.companions(plan), *file_companions(backend, plan)]
    if backend.runs_commands and (plan.policy.ignore_scripts or plan.policy.min_release_age):
        from pinfold.isolation.install_scripts import InstallRules

        companions.append(InstallRules(plan))
    # The network comes last: it binds ports, which a later failure would leave bound.
    return [*companions, *network_companions(backend, plan, uplink)]

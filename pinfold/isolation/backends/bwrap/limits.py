"""Limits on memory, processes and CPUs, which bubblewrap itself does not have.

They come from a control group beneath our own if we may make one, else from one of systemd's.
Processes can also be limited without one. A default applies where it can; a limit that the
policy names is enforced or refused.
"""

import asyncio
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends.local import find_program
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Plan
from pinfold.isolation.policy import DEFAULT_MEMORY, DEFAULT_PROCESSES, Policy

CGROUPS = Path("/sys/fs/cgroup")
_CONTROLLERS = {"memory": "memory", "processes": "pids", "cpus": "cpu"}
_PERIOD = 100_000
_JOIN = 'while [ "$1" != -- ]; do echo 0 > "$1" || exit; shift; done; shift; exec "$@"'


class Launcher(NamedTuple):
    """What to put before a command so that it runs within the limits."""

    command: list[str]
    environment: Mapping[str, str]


Limiter = AbstractAsyncContextManager[Launcher]


def require_enforceable(plan: Plan) -> None:
    missing = _needing_cgroup(plan.policy)
    if missing and not missing <= _own_groups().keys():
        missing -= _systemd_controllers(plan)
        if names := [name for name, needs in _CONTROLLERS.items() if needs in missing]:
            raise SandboxUnavailable(
                f"The bwrap backend cannot enforce the policy's {' and '.join(names)} here: it "
                "may not make a control group, and no systemd session makes one for it. "
                "Use --sandbox docker, or drop that setting."
            )


def limiters(plan: Plan) -> Iterator[Limiter]:
    """The ways to limit a sandbox that satisfy the policy, best first. Each can be used again."""
    needed, groups = _needing_cgroup(plan.policy), _own_groups()
    if groups and needed <= groups.keys():
        yield _Subgroups(groups, plan.policy)
    if scope := _systemd_scope(plan):
        yield nullcontext(scope)
    if not needed:
        yield nullcontext(Launcher([], {}))


def process_rlimit(policy: Policy) -> int:
    """0 where it would not work: for root, and before Linux counted by user namespace."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return (policy.processes or DEFAULT_PROCESSES) if os.getuid() and release >= (5, 14) else 0


def _needing_cgroup(policy: Policy) -> set[str]:
    needed = {needs for name, needs in _CONTROLLERS.items() if getattr(policy, name)}
    return needed - {"pids"} if process_rlimit(policy) else needed


def _own_groups() -> dict[str, Path]:
    """For each controller, our own group, if we may make one beneath it."""
    groups: dict[str, Path] = {}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, names, place = line.split(":", 2)
            folder = CGROUPS / names / place.lstrip("/")
            if os.access(folder / "cgroup.procs", os.W_OK):
                passed_down = names or (folder / "cgroup.subtree_control").read_text()
                groups |= dict.fromkeys(re.split(r"[,\s]", passed_down), folder)
    return {name: groups[name] for name in _CONTROLLERS.values() if name in groups}


def _settings(controller: str, policy: Policy, *, unified: bool) -> dict[str, object]:
    memory = int(policy.memory or DEFAULT_MEMORY)
    quota = max(1000, round(policy.cpus * _PERIOD)) if policy.cpus else None
    if controller == "pids":
        return {"pids.max": policy.processes or DEFAULT_PROCESSES}
    if controller == "memory" and unified:
        return {"memory.max": memory, "memory.swap.max": 0}
    if controller == "memory":
        return {"memory.limit_in_bytes": memory, "memory.memsw.limit_in_bytes": memory}
    if quota is None:
        return {}
    return {"cpu.max": f"{quota} {_PERIOD}"} if unified else {"cpu.cfs_quota_us": quota}


class _Subgroups(Limiter):
    def __init__(self, parents: Mapping[str, Path], policy: Policy) -> None:
        self._parents, self._policy = parents, policy
        self._made: set[Path] = set()

    async def __aenter__(self) -> Launcher:
        try:
            return self._make()
        except OSError:
            await self.__aexit__()
            if _needing_cgroup(self._policy):
                raise
            return Launcher([], {})

    def _make(self) -> Launcher:
        name = f"pinfold-{os.getpid()}-{os.urandom(4).hex()}"
        for controller, parent in self._parents.items():
            unified = (parent / "cgroup.controllers").exists()
            for file, value in _settings(controller, self._policy, unified=unified).items():
                if parent / name not in self._made:
                    _remove_abandoned(parent)
                    (parent / name).mkdir()
                    self._made.add(parent / name)
                # A kernel that does not count swap has no file for it.
                if not re.search("swap|memsw", file) or (parent / name / file).exists():
                    (parent / name / file).write_text(str(value))
        # Where a thread can move alone, the kernel does not make it wait for every processor.
        doors = [
            str(g / ("tasks" if (g / "tasks").exists() else "cgroup.procs")) for g in self._made
        ]
        return Launcher(["/bin/sh", "-c", _JOIN, "sh", *doors, "--"], {})

    async def __aexit__(self, *_: object) -> None:
        # The sandbox's first process leaves a moment after bubblewrap.
        for _attempt in range(100):
            with suppress(OSError):
                for group in list(self._made):
                    group.rmdir()
                    self._made.remove(group)
                return
            await asyncio.sleep(0.001)


def _remove_abandoned(parent: Path) -> None:
    """A group stays if Pinfold was killed, or its last process was still leaving."""
    for group in parent.glob("pinfold-*-*"):
        with suppress(OSError):
            if not Path("/proc", group.name.split("-")[1]).exists():
                group.rmdir()


def _systemd_scope(plan: Plan) -> Launcher | None:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "") if os.getuid() else "/run"
    if not runtime or not os.path.exists(f"{runtime}/systemd/private"):
        return None
    if not (program := find_program("systemd-run", plan)):
        return None
    policy = plan.policy
    properties = [f"MemoryMax={int(policy.memory or DEFAULT_MEMORY)}", "MemorySwapMax=0"]
    properties += [f"TasksMax={policy.processes or DEFAULT_PROCESSES}"]
    properties += [f"CPUQuota={max(1, round(policy.cpus * 100))}%"] if policy.cpus else []
    command = [program, "--user" if os.getuid() else "--system", "--scope", "--quiet", "--collect"]
    command += [*(f"--property={setting}" for setting in properties), "--"]
    return Launcher(command, {"XDG_RUNTIME_DIR": runtime})


def _systemd_controllers(plan: Plan) -> set[str]:
    """systemd accepts a limit whose controller it lacks, so look at a scope from the inside."""
    if not (scope := _systemd_scope(plan)):
        return set()
    script = f'IFS=: read -r _ _ group < /proc/self/cgroup; cd {CGROUPS}/"$group" && echo *.max'
    try:
        done = subprocess.run(
            [*scope.command, "/bin/sh", "-s"],
            input=script.encode(),
            env=scope.environment,
            capture_output=True,
            timeout=20,
        )
    except subprocess.TimeoutExpired:
        return set()
    return {name.removesuffix(".max") for name in done.stdout.decode().split()}

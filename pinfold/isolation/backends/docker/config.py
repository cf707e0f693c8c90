"""What the engine is asked to create for a plan: the user, mounts, limits and environment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends import containers
from pinfold.isolation.backends.containers import BLANKED, HOME, Account
from pinfold.isolation.backends.docker.engine import Engine, Json
from pinfold.isolation.backends.docker.mounts import Mounts
from pinfold.isolation.backends.docker.runtime import LABEL, Runtime
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.home import private_home
from pinfold.isolation.plan import Plan
from pinfold.isolation.policy import DEFAULT_MEMORY, DEFAULT_PROCESSES

TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")

_HOSTNAME = "pinfold"
_HOSTS = f"127.0.0.1 localhost {_HOSTNAME}\n::1 localhost\n"
# Each limit of the policy, and the flag in the engine's `info` that says it can be enforced.
_SUPPORT = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "processes": "PidsLimit"}


def check_limits(engine: Engine, plan: Plan) -> None:
    """An engine only warns of a limit that it cannot enforce, and runs without it."""
    for limit, flag in _SUPPORT.items():
        if getattr(plan.policy, limit) and not _enforces(engine, flag):
            raise SandboxUnavailable(
                f"This engine cannot enforce a limit on {limit}. It needs that cgroup controller "
                "and, if rootless, cgroup v2 with delegation. Enable that, or drop the limit."
            )
    runtimes = engine.info.get("Runtimes") or {}
    if plan.runtime and plan.runtime not in runtimes:
        raise SandboxUnavailable(
            f"The engine has no runtime {plan.runtime!r}, only {', '.join(sorted(runtimes))}. "
            "Install it and register it with the engine, or drop --runtime."
        )


class Courier(NamedTuple):
    """The container that holds a remote sandbox's files."""

    name: str
    mounts: Sequence[tuple[str, str, bool]]
    """A path on the engine's machine, its place inside, and whether it is read-only."""


@dataclass(frozen=True)
class Blueprint:
    """All that the check found out, from which any number of containers can be started."""

    engine: Engine
    runtime: Runtime
    image: Json
    plan: Plan
    is_remote: bool = False
    courier: Courier | None = None

    @property
    def account(self) -> Account:
        """A rootless engine's root is the user who runs it."""
        return Account(0, 0) if self.engine.is_rootless else Account(os.getuid(), os.getgid())

    def container_config(self) -> Json:
        python, *arguments = containers.worker_command()
        mounts = self._mounts()
        host_config = {
            "AutoRemove": True,
            "CapDrop": ["ALL"],
            # With SELinux labels, mounting the workspace would mean relabelling it.
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "ReadonlyRootfs": True,
            "NetworkMode": "none",
            "IpcMode": "private",
            "Init": False,
            "LogConfig": {"Type": "none"},
            "Mounts": [self.runtime.mount(), *mounts.binds],
            "Tmpfs": mounts.tmpfs,
            **self._limits(),
        }
        if not (self.engine.is_rootless or self.is_remote):
            host_config["GroupAdd"] = [str(group) for group in os.getgroups()]
        if self.engine.has_option("userns"):
            # Remapped, the user would not own the workspace.
            host_config["UsernsMode"] = "host"
        if self.plan.runtime:
            host_config["Runtime"] = self.plan.runtime
        elif self.courier:
            # So it ends with the courier, which notices a client that is frozen or cut off.
            host_config["PidMode"] = f"container:{self.courier.name}"
        return {
            "Image": self.image["Id"],
            "Entrypoint": [python],
            "Cmd": arguments,
            "Healthcheck": {"Test": ["NONE"]},
            "WorkingDir": "/",
            "User": "{}:{}".format(*self.account),
            "Hostname": _HOSTNAME,
            "Env": [f"{name}=" for name in BLANKED],
            "Labels": {LABEL: "sandbox", "pinfold.workspace": str(self.plan.workspace)},
            # This spares Docker's network set-up, which is most of a start. Loopback still works.
            "NetworkDisabled": True,
            # The worker sees the end of its input when our one attachment closes.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout"), True),
            "HostConfig": host_config,
        }

    def environment(self) -> dict[str, str]:
        pairs = (entry.partition("=") for entry in self._image_says("Env"))
        return containers.environment({name: value for name, _, value in pairs}, self.account)

    def texts(self) -> dict[str, str]:
        """Files of ours that cover the image's."""
        return {**self.account.files(), "/etc/hosts": _HOSTS}

    def memory(self) -> int:
        default = min(DEFAULT_MEMORY, self.engine.info["MemTotal"] * 3 // 4)
        return int(self.plan.policy.memory or default)

    def _image_says(self, key: str) -> list[str]:
        return list((self.image.get("Config") or {}).get(key) or ())

    def _mounts(self) -> Mounts:
        mounts = Mounts(self.engine)
        for folder in TEMPORARY:
            # These count as memory. A full one should give "no space left", and kill nothing.
            mounts.temporary(folder, self.memory() // 2)
        if self.courier:
            for source, target, read_only in self.courier.mounts:
                mounts.bind(Path(source), target, read_only=read_only)
            return mounts
        mounts.bind(private_home(self.plan, "docker"), HOME, read_only=False)
        for path, text in self.texts().items():
            mounts.text(text, path)
        mounts.add_paths(self.plan, self._image_says("Volumes"))
        return mounts

    def _limits(self) -> Json:
        policy, limits = self.plan.policy, {}
        if _enforces(self.engine, "MemoryLimit"):
            limits["Memory"] = self.memory()
            if _enforces(self.engine, "SwapLimit"):
                limits["MemorySwap"] = self.memory()
        if _enforces(self.engine, "PidsLimit"):
            limits["PidsLimit"] = policy.processes or DEFAULT_PROCESSES
        if policy.cpus:
            # The kernel takes no quota under a millisecond.
            limits |= {"CpuPeriod": 100_000, "CpuQuota": max(1000, int(policy.cpus * 100_000))}
        return limits


def _enforces(engine: Engine, flag: str) -> bool:
    # Podman reports the kernel's abilities, which only root can use under cgroup v1.
    powerless = engine.is_rootless and engine.info.get("CgroupVersion") == "1"
    return bool(engine.info.get(flag)) and not powerless

"""What the engine is asked to create for a plan: the user, mounts, limits and environment."""

import os
from dataclasses import dataclass

from pinfold.isolation.backends.docker.engine import Engine, Json
from pinfold.isolation.backends.docker.mounts import Mounts
from pinfold.isolation.backends.docker.runtime import INIT, LABEL, PYTHON, Runtime
from pinfold.isolation.bootstrap import WORKER_ARGUMENTS
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.home import private_home
from pinfold.isolation.plan import Plan
from pinfold.isolation.policy import DEFAULT_MEMORY, DEFAULT_PROCESSES

HOME = "/pinfold-home"
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")

_HOSTNAME = "pinfold"
_HOSTS = f"127.0.0.1 localhost {_HOSTNAME}\n::1 localhost\n"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Each limit of the policy, and the flag in the engine's `info` that says it can be enforced.
_SUPPORT = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "processes": "PidsLimit"}
# Podman copies its own proxy settings into containers, and an image's LD_PRELOAD was not built
# for the worker's C library.
_BLANKED = [
    *(f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "all", "no")),
    *(f"{scheme}_PROXY" for scheme in ("HTTP", "HTTPS", "FTP", "ALL", "NO")),
    "LD_PRELOAD",
]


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


@dataclass(frozen=True)
class Blueprint:
    """All that the check found out, from which any number of containers can be started."""

    engine: Engine
    runtime: Runtime
    image: Json
    plan: Plan

    def container_config(self) -> Json:
        *flags, _, loader = WORKER_ARGUMENTS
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
        if not self.engine.is_rootless:
            host_config["GroupAdd"] = [str(group) for group in os.getgroups()]
        if self.engine.has_option("userns"):
            # Remapped, the user would not own the workspace.
            host_config["UsernsMode"] = "host"
        if self.plan.runtime:
            host_config["Runtime"] = self.plan.runtime
        return {
            "Image": self.image["Id"],
            "Entrypoint": [PYTHON],
            "Cmd": [*flags, INIT, loader],
            "Healthcheck": {"Test": ["NONE"]},
            "WorkingDir": "/",
            "User": "{}:{}".format(*self._user()),
            "Hostname": _HOSTNAME,
            "Env": [f"{name}=" for name in _BLANKED],
            "Labels": {LABEL: "sandbox", "pinfold.workspace": str(self.plan.workspace)},
            # This spares Docker's network set-up, which is most of a start. Loopback still works.
            "NetworkDisabled": True,
            # The worker sees the end of its input when our one attachment closes.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout"), True),
            "HostConfig": host_config,
        }

    def environment(self) -> dict[str, str]:
        """The image's variables, with all that tools write to moved into the private home."""
        pairs = (entry.partition("=") for entry in self._image_says("Env"))
        of_image = {name: value for name, _, value in pairs}
        folders = [f"{HOME}/{folder}/bin" for folder in (".local", ".cargo", "go")]
        return {
            # bash starts slower with a whole locale to load, or with SHELL to look up.
            **({} if "LANG" in of_image else {"LC_CTYPE": "C.UTF-8"}),
            "SHELL": "/bin/sh",
            **of_image,
            "PATH": ":".join([*folders, of_image.get("PATH", _PATH)]),
            "HOME": HOME,
            "USER": self._user_name(),
            "LOGNAME": self._user_name(),
            "TMPDIR": "/tmp",
            "CARGO_HOME": f"{HOME}/.cargo",
            "GOPATH": f"{HOME}/go",
            "NPM_CONFIG_PREFIX": f"{HOME}/.local",
            # The host's .venv points to a Python that is not here, so uv would replace it.
            "UV_PROJECT_ENVIRONMENT": f"{HOME}/.venv",
        }

    def memory(self) -> int:
        default = min(DEFAULT_MEMORY, self.engine.info["MemTotal"] * 3 // 4)
        return int(self.plan.policy.memory or default)

    def _image_says(self, key: str) -> list[str]:
        return list((self.image.get("Config") or {}).get(key) or ())

    def _user(self) -> tuple[int, int]:
        """A rootless engine's root is the user who runs it."""
        return (0, 0) if self.engine.is_rootless else (os.getuid(), os.getgid())

    def _user_name(self) -> str:
        return "pinfold" if self._user()[0] else "root"

    def _mounts(self) -> Mounts:
        mounts = Mounts(self.engine)
        for folder in TEMPORARY:
            # These count as memory. A full one should give "no space left", and kill nothing.
            mounts.temporary(folder, self.memory() // 2)
        mounts.bind(private_home(self.plan, "docker"), HOME, read_only=False)
        (uid, gid), name = self._user(), self._user_name()
        users = f"{name}:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
        groups = f"{name}:x:{gid}:\nnogroup:x:65534:\n"
        mounts.text(users + ("root:x:0:0::/root:/bin/sh\n" if uid else ""), "/etc/passwd")
        mounts.text(groups + ("root:x:0:\n" if uid else ""), "/etc/group")
        mounts.text(_HOSTS, "/etc/hosts")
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

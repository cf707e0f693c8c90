"""What is the same inside all our containers, whoever runs them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from pinfold.isolation.bootstrap import WORKER_ARGUMENTS

# The programs are linked to this place when the runtime image is built.
MOUNT_POINT = "/.pinfold"
PYTHON = f"{MOUNT_POINT}/runtime/bin/python3"
RIPGREP = f"{MOUNT_POINT}/runtime/bin/rg"
HOME = "/pinfold-home"
# Podman copies its own proxy settings into containers, and an image's LD_PRELOAD was not built
# for the worker's C library.
BLANKED = [
    *(f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "all", "no")),
    *(f"{scheme}_PROXY" for scheme in ("HTTP", "HTTPS", "FTP", "ALL", "NO")),
    "LD_PRELOAD",
]

_INIT = f"{MOUNT_POINT}/runtime/init.py"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Account(NamedTuple):
    uid: int
    gid: int

    @property
    def name(self) -> str:
        return "pinfold" if self.uid else "root"

    def files(self) -> dict[str, str]:
        """The image does not know this user, and `git` and `ssh` want to look it up."""
        (uid, gid), name = self, self.name
        users = f"{name}:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
        groups = f"{name}:x:{gid}:\nnogroup:x:65534:\n"
        return {
            "/etc/passwd": users + ("root:x:0:0::/root:/bin/sh\n" if uid else ""),
            "/etc/group": groups + ("root:x:0:\n" if uid else ""),
        }


def worker_command() -> list[str]:
    """The worker, beneath a parent that says how it ended."""
    *flags, _, loader = WORKER_ARGUMENTS
    return [PYTHON, *flags, _INIT, loader]


def environment(of_image: Mapping[str, str], account: Account) -> dict[str, str]:
    """The image's variables, with all that tools write to moved into the private home."""
    folders = [f"{HOME}/{folder}/bin" for folder in (".local", ".cargo", "go")]
    return {
        # bash starts slower with a whole locale to load, or with SHELL to look up.
        **({} if "LANG" in of_image else {"LC_CTYPE": "C.UTF-8"}),
        "SHELL": "/bin/sh",
        **of_image,
        "PATH": ":".join([*folders, of_image.get("PATH", _PATH)]),
        "HOME": HOME,
        "USER": account.name,
        "LOGNAME": account.name,
        "TMPDIR": "/tmp",
        "CARGO_HOME": f"{HOME}/.cargo",
        "GOPATH": f"{HOME}/go",
        "NPM_CONFIG_PREFIX": f"{HOME}/.local",
        # The host's .venv points to a Python that is not here, so uv would replace it.
        "UV_PROJECT_ENVIRONMENT": f"{HOME}/.venv",
    }


def cause_of_end(stderr: bytes, memory: int) -> str:
    """Put into words what a container wrote, the last line of which is from `init.py`."""
    said = stderr.decode(errors="replace")
    # Podman may add a complaint of its own, about input that it could not deliver.
    report = re.fullmatch(r"(.*)\n(out-of-memory|-?\d+)(?:Error: .*)?", said, re.DOTALL)
    if not report:
        return said.strip() or "its container or the engine was stopped from outside"
    before, ending = report[1].strip(), report[2]
    if ending == "out-of-memory":
        return f"it ran out of its {memory >> 20} MiB of memory (see --memory)"
    how = "was killed" if ending == "-9" else f"ended with code {ending}"
    return f"its worker {how}" + (f" ({before})" if before else "")

"""Finds out whether bubblewrap works here, and if it does not, why."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends.local import find_program
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.paths import stamp
from pinfold.isolation.plan import Plan
from pinfold.locations import cache_dir

# Root keeps its capabilities and its user namespace unless both are named.
ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent"),
)

_PATIENCE = 20
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 9999}
_BOOT = "kernel.random.boot_id"


class Bubblewrap(NamedTuple):
    program: str
    has_overlays: bool


def find_bubblewrap(plan: Plan, *, afresh: bool = False) -> Bubblewrap:
    """Raises `SandboxUnavailable`, with the cause and the fix, unless it can make a sandbox.

    A success is remembered for as long as nothing changes that could take it away.
    """
    if sys.platform != "linux":
        raise SandboxUnavailable("bubblewrap needs Linux. Use --sandbox docker.")
    program = find_program("bwrap", plan)
    if program is None:
        raise SandboxUnavailable(
            "bubblewrap is not installed. Install the package `bubblewrap` with apt, dnf or pacman."
        )
    memo, circumstances = cache_dir() / "bwrap-works", _circumstances(program)
    with suppress(OSError):
        remembered = memo.read_bytes()
        if remembered[1:] == circumstances and not afresh:
            return Bubblewrap(program, remembered.startswith(b"+"))
        memo.unlink()
    found = _try_out(program)
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_bytes((b"+" if found.has_overlays else b"-") + circumstances)
    return found


def _circumstances(program: str) -> bytes:
    links = (f"/proc/self/ns/{kind}" for kind in ("user", "mnt"))
    namespaces = [os.readlink(link) for link in links if os.path.islink(link)]
    settings = [_setting(Path("/"), name) for name in (_APPARMOR, *_SWITCHES, _BOOT)]
    filters = re.findall(r"^(?:Seccomp|NoNewPrivs|CapBnd).*", _text("/proc/self/status"), re.M)
    who = (os.getuid(), _text("/proc/self/attr/current"), namespaces, filters)
    return ascii((program, stamp(os.path.realpath(program)), settings, who)).encode()


def _setting(root: Path, name: str) -> str:
    return _text(f"{root}/proc/sys/{name.replace('.', '/')}")


def _text(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""


def _try_out(program: str) -> Bubblewrap:
    # One run proves the namespaces and lists the options of this version.
    argv = [program, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", program, "--help"]
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, cwd="/", timeout=_PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SandboxUnavailable(f"{program} does not run ({error}). Install it again.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise SandboxUnavailable(
            f"bubblewrap cannot make a sandbox ({complaint}). {diagnose(program, Path('/'))}"
        )
    return Bubblewrap(program, b"--tmp-overlay" in done.stdout)


def diagnose(program: str, root: Path) -> str:
    """Why the system at `root` denies namespaces, and what to do about it."""
    if any((root / marker).exists() for marker in (".dockerenv", "run/.containerenv")):
        return (
            "This is a container, and its engine forbids new namespaces. Start it with "
            "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`, or let the container be the boundary: "
            "--sandbox host."
        )
    if _setting(root, _APPARMOR) == "1":
        profile = f"abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu "
            f"24.04. Give bubblewrap one: `echo '{profile}' | sudo tee /etc/apparmor.d/bwrap && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
        )
    for name, value in _SWITCHES.items():
        if _setting(root, name) == "0":
            return f"User namespaces are switched off. Run `sudo sysctl {name}={value}`."
    return (
        "It needs user namespaces, which this kernel, or a sandbox around Pinfold, denies. "
        "On WSL, use version 2; elsewhere, use --sandbox docker."
    )

"""What the host can ask for. Each public method of `Operations` answers one kind of request."""

from __future__ import annotations

import errno
import os

from . import files
from .guard import HIDE, READ, WRITE, Guard, Refused
from .jobs import Jobs, which
from .provisions import Provisions
from .sockets import Sockets
from .streams import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Searches mean the same on every machine, and in a folder that is no repository.
_RIPGREP_FLAGS = [
    *("--no-config", "--no-ignore-global", "--no-ignore-messages", "--no-messages"),
    *("--no-require-git", "--hidden", "--glob=!.git", "--null"),
]


class Operations:
    def __init__(self, host: Host) -> None:
        self._jobs = Jobs(host)
        self._sockets = Sockets(host)
        self._provisions = Provisions()
        self._guard = Guard({}, HIDE)
        self._environment = dict(os.environ)
        self._ripgrep = ""
        self._runs_commands = False
        self._scratch = ""

    def set_up(
        self,
        rules: dict[str, str],
        elsewhere: str,
        environment: dict[str, str],
        ripgrep: str,
        runs_commands: bool,
        sources: dict[str, str] | None = None,
    ) -> dict[str, str | None]:
        self._environment |= environment
        self._ripgrep, self._runs_commands = ripgrep, runs_commands
        temp = os.path.realpath(self._environment.get("TMPDIR") or "/tmp")
        scratch = os.path.join(temp, f"pinfold-{os.urandom(4).hex()}")
        os.mkdir(scratch, 0o700)
        self._scratch = scratch
        self._guard = Guard(rules | {scratch: WRITE}, elsewhere, sources)

        def find(name: str) -> str | None:
            return which(name, self._environment) if runs_commands else None

        return {
            "shell": find("bash") or find("sh"),
            "powershell": find("pwsh"),
            "scratch": scratch,
            "home": self._environment.get("HOME"),
            "path": self._environment.get("PATH", os.defpath),
        }

    def tear_down(self) -> None:
        self._jobs.kill_all()
        if not self._scratch:
            return
        try:
            os.rmdir(self._scratch)
        except OSError:
            import shutil

            shutil.rmtree(self._scratch, ignore_errors=True)

    def set_environment(self, variables: dict[str, str]) -> None:
        self._environment |= variables

    def provide(self, files: dict[str, str]) -> None:
        self._provisions.add(files)

    def listen(self, listener: int, address: str, port: int) -> int:
        return self._sockets.listen(listener, address, port)

    def accept(self, listener: int, **numbers: int) -> None:
        self._sockets.accept(listener, **numbers)

    def connect(self, address: str, port: int, **numbers: int) -> None:
        self._sockets.connect(address, port, **numbers)

    def ping(self) -> None:
        """Answered after all that was asked before it."""

    def resolve(self, path: str) -> str:
        return self._guard.shown(self._guard.readable(path))

    def read(self, path: str, offset: int, size: int | None) -> bytes:
        return files.read(self._existing(path), offset, size)

    def write(self, path: str, append: bool, payload: bytes = b"") -> None:
        (files.append if append else files.write)(self._guard.writable(path), payload)

    def stat(self, path: str) -> dict[str, object]:
        return files.describe(self._existing(path))

    def list_folder(self, path: str) -> list[str]:
        return files.list_folder(self._existing(path))

    def empty_folders(self, path: str, parents: list[str]) -> list[str]:
        return files.empty_folders(self._existing(path), parents)

    def spawn(self, argv: list[str], cwd: str, env: dict[str, str], **numbers: Any) -> None:
        if not self._runs_commands:
            raise Refused(argv[0], "no-commands")
        self._provisions.restore()
        self._jobs.start(argv, cwd, self._environment | env, **numbers)

    def ripgrep(self, path: str, flags: list[str], **numbers: Any) -> str:
        """Start `rg` on a file or folder, and return the folder that its paths are relative to."""
        target = self._existing(path)
        kind = files.describe(target)["kind"]
        if kind == "other":
            raise OSError(errno.EINVAL, "Neither a file nor a folder")
        folder, name = (target, "") if kind == "folder" else os.path.split(target)
        if kind == "file":
            # One NUL, as a crash leaves in a log, must not hide the matches of a file asked for.
            flags = [*flags, "--text"]
        argv = [self._ripgrep, *_RIPGREP_FLAGS, *flags, "--", f"./{name}"]
        self._jobs.start(argv, folder, {}, **numbers)
        return self._guard.shown(folder)

    def kill(self, job: int) -> None:
        self._jobs.kill(job)

    def send_signal(self, job: int, signal: int) -> None:
        self._jobs.send_signal(job, signal)

    def _existing(self, path: str) -> str:
        real_path = self._guard.readable(path)
        beyond_mounts = self._guard.elsewhere == READ and not self._guard.covering(real_path)
        if beyond_mounts and not os.path.exists(real_path):
            # The host may well have this file, and "no such file" would mislead.
            raise Refused(path, "unmounted")
        return real_path

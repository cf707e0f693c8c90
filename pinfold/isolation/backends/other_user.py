"""An unprivileged user, to whom root lends the workspace while commands run.

A change of owner is the one grant under which everything works as it does for the real owner:
with a shared group or an ACL, `chmod +x` and `touch -d` would still fail.
"""

import fcntl
import hashlib
import json
import os
import pwd
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Plan
from pinfold.locations import PACKAGE, cache_dir


class OtherUser:
    def __init__(self, name: str) -> None:
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise SandboxUnavailable(f"There is no user {name!r}. Create it first.") from None
        if os.geteuid() != 0 or entry.pw_uid == 0:
            raise SandboxUnavailable(
                f"To run commands as {name!r}, Pinfold must be root and that user must not. "
                "Start the job's container as root."
            )
        self._name, self._uid = name, entry.pw_uid
        self.environment = {"HOME": entry.pw_dir, "USER": name, "LOGNAME": name, "TMPDIR": "/tmp"}
        self.popen_options: dict[str, Any] = {
            "user": entry.pw_uid,
            "group": entry.pw_gid,
            "extra_groups": [],
        }

    def check(self, plan: Plan, secrets: Sequence[Path]) -> None:
        """Close the secrets to this user, and make sure that the loan opens no way to them."""
        for path in (*secrets, PACKAGE, cache_dir()):
            for root in _writable(plan):
                if path.resolve().is_relative_to(root):
                    raise SandboxUnavailable(
                        f"{path} lies in {root}, which commands can change, so the model's key "
                        "would not be safe from them. Move it elsewhere."
                    )
        for path in secrets:
            if self._passes("-r", path):
                with suppress(OSError):
                    path.chmod(path.stat().st_mode & stat.S_IRWXU)
                if self._passes("-r", path):
                    raise SandboxUnavailable(
                        f"The user {self._name!r} can read {path}, and its mode cannot be "
                        "changed. Make it readable by root alone."
                    )
        if not self._passes("-x", plan.workspace.parent):
            raise SandboxUnavailable(
                f"The user {self._name!r} cannot reach {plan.workspace}. "
                "Move the workspace, or let all users enter the folders above it."
            )

    @contextmanager
    def owning(self, plan: Plan) -> Iterator[None]:
        with ExitStack() as loans:
            for root in _writable(plan):
                loans.enter_context(_lent(root, self._uid))
            yield

    def _passes(self, test: str, path: Path) -> bool:
        argv = ["/bin/sh", "-c", 'test "$@"', "sh", test, str(path.resolve())]
        return subprocess.run(argv, env={}, cwd="/", **self.popen_options).returncode == 0


def _writable(plan: Plan) -> list[Path]:
    """The outermost paths that commands may write to."""
    paths = {path for path, access in plan.paths.items() if access == "write" and path.exists()}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


@contextmanager
def _lent(root: Path, uid: int) -> Iterator[None]:
    """The true owners are kept on disk, for whichever of overlapping or killed runs ends last."""
    ledger = cache_dir() / "loans" / hashlib.sha256(bytes(root)).hexdigest()[:24]
    ledger.parent.mkdir(parents=True, exist_ok=True)
    with ledger.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if not ledger.exists():
            _record_owners(root, ledger)
        try:
            for entry in _tree(root):
                # A file's other names may lie outside, in a package manager's store.
                if entry.status.st_nlink == 1 or stat.S_ISDIR(entry.status.st_mode):
                    entry.give_to(uid, -1)
            yield
        finally:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                owners = json.loads(ledger.read_bytes())
                for entry in _tree(root):
                    if entry.status.st_uid == uid:
                        entry.give_to(*owners.get(entry.path, owners[str(root)]))
                ledger.unlink()


def _record_owners(root: Path, ledger: Path) -> None:
    owners = {entry.path: (entry.status.st_uid, entry.status.st_gid) for entry in _tree(root)}
    draft = ledger.with_suffix(f".{os.urandom(4).hex()}")
    draft.write_text(json.dumps(owners))
    # Only the first record counts: a later one may have seen the loan.
    with suppress(FileExistsError):
        ledger.hardlink_to(draft)
    draft.unlink()


class _Entry(NamedTuple):
    path: str
    name: str
    folder_fd: int | None
    status: os.stat_result

    def give_to(self, uid: int, gid: int) -> None:
        with suppress(OSError):  # It is gone, or on a read-only mount.
            os.chown(self.name, uid, gid, dir_fd=self.folder_fd, follow_symlinks=False)


def _tree(root: Path) -> Iterator[_Entry]:
    """`root` and all beneath it. No link is followed, even one that appears during the walk."""
    yield _Entry(str(root), str(root), None, root.lstat())
    if not root.is_dir():
        return
    for folder, folders, files, fd in os.fwalk(root):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                yield _Entry(os.path.join(folder, name), name, fd, os.lstat(name, dir_fd=fd))

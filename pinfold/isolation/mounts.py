"""What a backend with mounts has to mount for a set of rules, as the host's files are now."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.paths import Access, Rules, access_to, deciding, is_within
from pinfold.isolation.plan import Plan

Mount = Access | Literal["pin"]
"""A pin is a writable folder that must be a mount point. It cannot then be renamed, which would
carry what is protected in it away from its rule."""


def mounts_of(plan: Plan, more: Rules | None = None) -> dict[Path, Mount]:
    """Parents first. Call this for each start: an earlier sandbox may have changed the files.

    What does not exist is left out, since a mount on it would leave a placeholder. Each path is
    to be mounted from `plan.source(path)`. `more` has the backend's own rules.
    """
    rules = {**(more or {}), **plan.paths}
    mounts: dict[Path, Mount] = {}
    for path, access in sorted({**_host_sockets(rules), **rules}.items()):
        around = deciding(mounts, path)
        outer = mounts[around] if around else "hide"
        source, is_copy = plan.source(path), path in plan.sources
        if (access == outer and access != "write" and not is_copy) or not os.path.lexists(source):
            continue
        if os.path.realpath(source) != str(source):
            raise SandboxUnavailable(
                f"{path} now leads through a symbolic link, so it is not mounted. "
                "Check what made that link, then start Pinfold again."
            )
        if around and outer in ("write", "pin"):
            if access == "write" and not is_copy:
                continue
            for folder in reversed(path.relative_to(around).parents[:-1]):
                mounts[around / folder] = "pin"
        mounts[path] = access
    return mounts


def tracked_masks(mounts: Mapping[Path, Mount], workspace: Path) -> set[Path]:
    """The masks that must be unreadable. If they looked empty, git would commit them so."""
    masks = [
        path for path, mount in mounts.items() if mount == "hide" and is_within(path, workspace)
    ]
    if not masks:
        return set()
    from pinfold.isolation.git.index import tracked_among

    return tracked_among(masks, workspace)


def is_socket(path: Path) -> bool:
    try:
        return stat.S_ISSOCK(os.lstat(path).st_mode)
    except OSError:
        return False


def _host_sockets(rules: Rules) -> dict[Path, Access]:
    """A read-only mount does not stop a connection to a socket in it."""
    try:
        table = Path("/proc/net/unix").read_bytes()
    except OSError:
        return {}
    names = {row.partition(b" /")[2] for row in table.splitlines() if b" /" in row}
    bound = (Path(os.path.realpath(os.fsdecode(b"/" + name))) for name in names)
    return {p: "hide" for p in bound if access_to(rules, p) in ("read", "write") and is_socket(p)}

"""Turns the worker's failures into exceptions. A denial names its rule and the way round it."""

import errno
import os
import re
from pathlib import Path

from pinfold.isolation.errors import Denied
from pinfold.isolation.paths import access_to
from pinfold.isolation.plan import Notice, Plan

LAST_WORDS = 4096
"""The bytes at the end of a command's output that `explain_output` needs."""

_REASONS = {
    "hidden": "the policy hides it (see --hide)",
    "unreadable": "it leads outside the workspace. The user can allow it with --allow-read",
    "unwritable": "it leads outside the workspace. The user can allow it with --allow-write",
    "read-only": "the policy makes it read-only. The user can allow it with --allow-write",
    "no-commands": "this sandbox runs no commands. The user can pick one that does with --sandbox",
}
_UNMOUNTED = (
    "No such file or directory in the sandbox, which shows only the workspace of the host's "
    "files (the user can add a path with --allow-read)"
)
_GIT_CONFIG = (
    "The sandbox denied a change to git's config, so settings such as a branch's upstream were "
    "not saved. The user can make it on the host, or allow it with --allow-write .git/config"
)
_READ_ONLY = "The sandbox denied a write to a read-only path. The user can allow it"


def explain(plan: Plan, code: int, message: str, path: str | None, rule: str | None) -> OSError:
    # The guard takes the sandbox's home and /tmp for its own, though the host's lie at those paths.
    if rule is None and plan.is_confined and path and path.startswith("/"):
        if code == errno.EROFS:
            rule = "read-only"
        elif code == errno.ENOENT and access_to(plan.paths, Path(path)) is None:
            rule = "unmounted"
    if rule == "unmounted":
        return FileNotFoundError(errno.ENOENT, _UNMOUNTED, path)
    if rule in _REASONS:
        denial = f"The sandbox denied {path}: {_REASONS[rule]}."
        plan.notify(Notice("denied", denial))
        return Denied(denial)
    return OSError(code, message) if path is None else OSError(code, message, path)


def explain_write(plan: Plan, path: str) -> None:
    """A private home at the real one's path takes a write that seems to have reached the user."""
    place, home = Path(os.path.normpath(path)), Path.home()
    is_in_home = place.is_relative_to(home) and not Path("/tmp").is_relative_to(home)
    if plan.is_confined and is_in_home and not access_to(plan.paths, place):
        message = (
            f"{place} was written in the sandbox's private home, and not among the user's files. "
            "The user can open a real folder with --allow-write."
        )
        plan.notify(Notice("warning", message))


def explain_output(plan: Plan, ending: str, exit_code: int) -> None:
    """Name the flag for a write that the kernel refused, which only the command's words reveal."""
    if not plan.is_confined:
        return
    # git goes on after this error, and may exit with 0.
    if "could not write config file" in ending and re.search(
        r"(?m)^error: could not write config file .*config: Device or resource busy$", ending
    ):
        plan.notify(Notice("denied", _GIT_CONFIG))
    if exit_code and "read-only file system" in ending.lower():
        advice = "by dropping --read-only, or " * plan.policy.read_only + "with --allow-write PATH"
        plan.notify(Notice("denied", f"{_READ_ONLY} {advice}"))

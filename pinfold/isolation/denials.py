"""Turns the worker's failures into exceptions. A denial names its rule and the way round it."""

import errno
from pathlib import Path

from pinfold.isolation.errors import Denied
from pinfold.isolation.paths import access_to
from pinfold.isolation.plan import Notice, Plan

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

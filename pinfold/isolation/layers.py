"""How policies combine: the user's layers add up, and a limit only ever takes away."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ByteSize

from pinfold.isolation.policy import DEFAULT_MEMORY, DEFAULT_PROCESSES, Policy

Covers = Callable[[str, str], bool]

_GRANTS = ("allow_read", "allow_write", "allow_net", "pass_env", "publish", "allow_builds")
# Unset, these are not endless, so a generous limit must not take their default's place.
_UNSET_MEANS = {"memory": ByteSize(DEFAULT_MEMORY), "processes": DEFAULT_PROCESSES}


def stacked(*layers: Policy) -> Policy:
    """Lists add up; for the rest, the last layer that sets a key wins."""
    values: dict[str, Any] = {}
    for layer in layers:
        for key in layer.model_fields_set:
            value = getattr(layer, key)
            values[key] = _union(values.get(key, ()), value) if isinstance(value, tuple) else value
    return Policy().model_copy(update=values)


def limited(policy: Policy, limit: Policy, cwd: Path) -> Policy:
    """`policy`, with nothing that `limit` does not allow. A key that `limit` omits is free."""
    values: dict[str, Any] = {
        "read_only": policy.read_only or limit.read_only,
        "ignore_scripts": policy.ignore_scripts or limit.ignore_scripts,
        "hide": _union(policy.hide, limit.hide),
        "min_release_age": max(policy.min_release_age or 0, limit.min_release_age or 0) or None,
    }
    if limit.model_fields_set & {"allow_net", "allow_open_network"}:
        values["allow_open_network"] = policy.allow_open_network and limit.allow_open_network
    for key in limit.model_fields_set & {"memory", "cpus", "processes", "timeout", "output"}:
        if (most := getattr(limit, key)) is not None:
            values[key] = min(most, getattr(policy, key) or _UNSET_MEANS.get(key, most))
    for key, allowed in _most_granted(limit).items():
        values[key] = _intersection(getattr(policy, key), allowed, _covering(key, cwd))
    return policy.model_copy(update=values)


def readable_under(limit: Policy, paths: Sequence[str], cwd: Path) -> Sequence[str]:
    """As much of `paths` as `limit` lets a sandbox read."""
    if not (paths and "allow_read" in limit.model_fields_set):
        return paths
    kept = limited(Policy(allow_read=tuple(paths)), limit, cwd).allow_read
    return [name for name in kept if (cwd / Path(name).expanduser()).exists()]


def taken_away(before: Policy, after: Policy) -> list[str]:
    """The grants that a limit removed or narrowed, as the flags that ask for them."""
    return [
        f"--{key.replace('_', '-')} {entry}"
        for key in _GRANTS
        for entry in getattr(before, key)
        if entry not in getattr(after, key)
    ]


def _most_granted(limit: Policy) -> dict[str, tuple[str, ...]]:
    most = {key: getattr(limit, key) for key in _GRANTS if key in limit.model_fields_set}
    # Each of these would otherwise be a way round the key beside it.
    if limit.read_only:
        most.setdefault("allow_write", ())
    if limit.ignore_scripts:
        most.setdefault("allow_builds", ())
    if "allow_read" in most:
        most.setdefault("allow_write", limit.allow_read)
        most["allow_read"] = (*limit.allow_read, *limit.allow_write)
    return most


def _covering(key: str, cwd: Path) -> Covers:
    if key == "allow_net":
        from pinfold.isolation.network.rules import parse_rule

        return lambda wide, narrow: parse_rule(wide).covers(parse_rule(narrow))
    if key in ("allow_read", "allow_write"):

        def real(name: str) -> Path:
            return (cwd / Path(name).expanduser()).resolve()

        return lambda wide, narrow: real(narrow).is_relative_to(real(wide))
    return str.__eq__


def _intersection(
    asked: tuple[str, ...], allowed: tuple[str, ...], covers: Covers
) -> tuple[str, ...]:
    kept = [entry for entry in asked if any(covers(most, entry) for most in allowed)]
    too_wide = [entry for entry in asked if entry not in kept]
    return _union(kept, (most for most in allowed if any(covers(e, most) for e in too_wide)))


def _union(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))

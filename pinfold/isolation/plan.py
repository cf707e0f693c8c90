"""A policy, worked out for one workspace: what a backend has to set up."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.policy import Policy

Access = Literal["hide", "read", "write"]


@dataclass(frozen=True)
class Notice:
    """Something that the user, the model and the record should hear of."""

    kind: Literal["denied", "warning", "progress"]
    message: str


Notify = Callable[[Notice], None]


@dataclass(frozen=True)
class Plan:
    workspace: Path
    cwd: Path
    policy: Policy
    paths: Mapping[Path, Access]
    """Real host paths, parents first, each at the same place inside. The deepest one decides."""
    environment: Mapping[str, str]
    """What commands get on top of the backend's own variables."""
    notify: Notify
    image: str | None = None
    runtime: str | None = None


def find_workspace(cwd: Path) -> Path:
    """The git repository around `cwd` unless that is home or above it, else `cwd`."""
    cwd = cwd.resolve()
    home = Path.home().resolve()
    for folder in (cwd, *cwd.parents):
        if home.is_relative_to(folder):
            break
        if os.path.lexists(folder / ".git"):
            return folder
    return cwd


def named_path(name: str, cwd: Path) -> Path:
    """A path as a policy writes it, made absolute."""
    return cwd / os.path.expanduser(name)


def make_plan(
    workspace: Path,
    cwd: Path,
    policy: Policy,
    notify: Notify,
    image: str | None = None,
    runtime: str | None = None,
) -> Plan:
    if not cwd.is_dir():
        raise SandboxUnavailable(f"The working folder {cwd} does not exist.")
    if not cwd.is_relative_to(workspace):
        raise SandboxUnavailable(f"The working folder {cwd} is outside the workspace {workspace}.")

    def located(names: tuple[str, ...]) -> list[Path]:
        return [(cwd / Path(name).expanduser()).resolve() for name in names]

    paths: dict[Path, Access] = dict.fromkeys(located(policy.allow_read), "read")
    paths[workspace] = "read" if policy.read_only else "write"
    paths |= dict.fromkeys(located(policy.allow_write), "write")
    paths |= dict.fromkeys(located(policy.hide), "hide")
    environment = {name: os.environ[name] for name in policy.pass_env if name in os.environ}
    return Plan(
        workspace, cwd, policy, dict(sorted(paths.items())), environment, notify, image, runtime
    )

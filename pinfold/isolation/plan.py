"""A policy, worked out for one workspace: what a backend has to set up."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.hiding import hidden_paths
from pinfold.isolation.paths import Access, deciding, follow
from pinfold.isolation.policy import Policy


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
    """Real host paths, parents first, each at the same place inside. The deepest one decides.

    Some may not exist. `mounts_of` tells what to mount for them.
    """
    environment: Mapping[str, str]
    """What commands get on top of the backend's own variables."""
    notify: Notify
    image: str | None = None
    runtime: str | None = None
    is_confined: bool = False
    """Whether the backend has a boundary. The protections are then among `paths`."""
    is_recorded: bool = False
    """Whether checkpoints are taken. They then name the changed files that the host may run."""
    asks_for_hosts: bool = False
    """Whether a person may allow a host that the policy does not, when a command wants it."""
    sources: Mapping[Path, Path] = field(default_factory=dict)
    """With a private copy: for a folder inside, the host folder that holds its content."""

    @property
    def is_offline(self) -> bool:
        return not (self.policy.allow_net or self.asks_for_hosts)

    def source(self, path: Path) -> Path:
        """Where on the host the content of a path inside lies."""
        root = deciding(self.sources, path)
        return self.sources[root] / path.relative_to(root) if root else path


def listing(paths: Iterable[Path], workspace: Path, most: int = 20) -> str:
    """Paths for a notice."""
    names = sorted(str(path).removeprefix(f"{workspace}/") for path in paths)
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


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
    paths = _named_paths(workspace, cwd, policy)
    environment = {name: os.environ[name] for name in policy.pass_env if name in os.environ}
    return Plan(
        workspace, cwd, policy, dict(sorted(paths.items())), environment, notify, image, runtime
    )


def _named_paths(workspace: Path, cwd: Path, policy: Policy) -> dict[Path, Access]:
    writable = [follow(named_path(name, cwd)).real for name in policy.allow_write]
    readable = [follow(named_path(name, cwd)).real for name in policy.allow_read]
    for flag, names in (("--allow-read", policy.allow_read), ("--allow-write", policy.allow_write)):
        for name in names:
            _check_allowed(f"{flag} {name}", named_path(name, cwd), [workspace, *writable])
    paths: dict[Path, Access] = dict.fromkeys(readable, "read")
    paths[workspace] = "read" if policy.read_only else "write"
    paths |= dict.fromkeys(writable, "write")

    hidden: set[Path] = set()
    for entry in policy.hide:
        found = set(hidden_paths(entry, cwd, workspace, paths))
        if not found.isdisjoint((cwd, *cwd.parents)):
            raise SandboxUnavailable(
                f"The policy hides {entry}, and with it the working folder {cwd}. "
                "Work in another folder, or hide less."
            )
        hidden |= found
    # Nothing beneath a hidden path shows, however it was allowed.
    paths |= dict.fromkeys(hidden, "hide")
    return {path: access for path, access in paths.items() if hidden.isdisjoint(path.parents)}


def _check_allowed(setting: str, path: Path, writable: list[Path]) -> None:
    real, links = follow(path)
    if not os.path.exists(real):
        raise SandboxUnavailable(f"{setting}: {real} does not exist. Make it, or drop the setting.")
    for folder in writable:
        planted = [link for link in links if link.is_relative_to(folder)]
        if planted and not real.is_relative_to(folder):
            raise SandboxUnavailable(
                f"{setting}: {planted[0]} is a link, which a sandbox may have made. "
                f"If you mean {real}, name that."
            )

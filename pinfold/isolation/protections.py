"""What every backend with a boundary protects, beyond what the policy names."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from pinfold import locations
from pinfold.isolation.backends.base import Backend
from pinfold.isolation.backends.local import find_ripgrep
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.git import rules as git
from pinfold.isolation.paths import Access, access_to, deciding, follow, scan, walk
from pinfold.isolation.plan import Notice, Plan, listing


def protected(plan: Plan, backend: Backend, agent_dir: Path | None) -> Plan:
    """The plan with rules for Pinfold's own files, git's, and the project's secrets."""
    if Path.home().resolve().is_relative_to(plan.workspace):
        raise SandboxUnavailable(
            f"The workspace would be {plan.workspace}, which puts your whole home folder in the "
            "sandbox. Change to a project's folder."
        )
    # The plan sees each rule as it is added.
    paths = dict(plan.paths)
    plan = replace(plan, paths=paths, is_confined=True)
    agent_dirs = {
        folder.resolve() for folder in (agent_dir, locations.default_agent_dir()) if folder
    }
    own_folders = {*agent_dirs, locations.cache_dir().resolve()}
    if backend.runs_commands:
        paths |= git.outside_git_folder(plan, own_folders)
    for folder in own_folders:
        _hide_own_folder(plan, paths, folder, is_agent_dir=folder in agent_dirs)
    _keep_installation(plan, paths, own_folders)
    paths |= git.read_only_files(plan)
    if backend.is_remote or any(rule.partition(":")[0] == "*" for rule in plan.policy.allow_net):
        paths |= dict.fromkeys(_env_files(plan, backend.is_remote), "hide")
    return replace(plan, paths=dict(sorted(paths.items())))


def _hide_own_folder(
    plan: Plan, paths: dict[Path, Access], folder: Path, *, is_agent_dir: bool
) -> None:
    if folder == plan.workspace:
        raise SandboxUnavailable(
            f"The workspace would be Pinfold's own folder, {folder}. Change to a project's folder."
        )
    for path in [path for path in paths if path.is_relative_to(folder) and paths[path] != "hide"]:
        # The model reads skills and packages there.
        top = Path(*path.relative_to(folder).parts[:1])
        is_resource = top.name not in ("", "sessions", "checkpoints") and os.path.isdir(
            folder / top
        )
        may_be_read = is_agent_dir and is_resource and paths[path] == "read"
        is_worked_on = plan.workspace.is_relative_to(folder) and path.is_relative_to(plan.workspace)
        if not may_be_read and not is_worked_on:
            del paths[path]
            plan.notify(Notice("warning", f"{path} stays hidden: it is Pinfold's own."))
    if access_to(paths, folder) == "write":
        # Or a command could make it, and fill it with extensions.
        folder.mkdir(0o700, parents=True, exist_ok=True)
    paths[folder] = "hide"
    # People keep their settings in a repository of dotfiles, and link to them.
    for entry in scan(folder) if is_agent_dir else ():
        if entry.is_symlink() and entry.name.endswith(".json"):
            paths[follow(entry.path).real] = "hide"


def _keep_installation(plan: Plan, paths: dict[Path, Access], own_folders: set[Path]) -> None:
    parts = [locations.PACKAGE, locations.bundled("images"), Path(find_ripgrep(plan))]
    for prefix in (Path(sys.prefix), Path(sys.base_prefix)):
        is_workspace = prefix.resolve() == plan.workspace
        parts += (
            [prefix / name for name in ("bin", "lib", "pyvenv.cfg")] if is_workspace else [prefix]
        )
    parts += [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    for part in map(Path.resolve, parts):
        is_exposed = access_to(paths, part) == "write"
        # The worker runs on this Python, even if it was installed in Pinfold's own folder.
        is_needed = part == Path(sys.base_prefix).resolve() and deciding(paths, part) in own_folders
        if part not in paths and (is_exposed or is_needed):
            paths[part] = "read"
    docs = locations.bundled("docs").resolve()
    if deciding(paths, docs) in (None, *own_folders):
        paths[docs] = "read"


def _env_files(plan: Plan, is_remote: bool) -> list[Path]:
    found = [
        Path(e) for e in walk(plan.workspace) if e.name.startswith(".env") and os.path.isfile(e)
    ]
    if not found:
        return []
    from pinfold.isolation.git.ignored import ignored_among

    files = {file.resolve() for file in ignored_among(found, plan.workspace)}
    masked = [
        f for f in files if f not in plan.paths and access_to(plan.paths, f) in ("read", "write")
    ]
    if masked:
        names = listing(masked, plan.workspace)
        cause = "the sandbox is remote" if is_remote else "the network is open"
        message = f"Hidden, since {cause}: {names}. Show one with --allow-read."
        plan.notify(Notice("warning", message))
    return masked

"""Searches a workspace for what the host may later run."""

import os
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.paths import Stamp, stamp, walk

# Read as commands by shells, editors, git's helpers, package managers and agents, without being
# asked to. A build file is not listed: whoever runs a build expects it to run the project's code.
RUN_BY_THE_HOST = frozenset(
    (
        *(".envrc", "mise.toml", ".mise.toml", ".exrc", ".nvim.lua", ".dir-locals.el"),
        *(".vscode", ".zed", ".run", "runConfigurations", ".devcontainer", ".devcontainer.json"),
        *(".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".gitmodules"),
        *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".cargo", "sitecustomize.py"),
        *(".pinfold", ".pi", ".agents", ".claude", ".codex", ".cursor", ".mcp.json"),
        *(".github", ".gitlab-ci.yml"),
    )
)
HOST_RUN_NOTICE = "Review these changed files, which programs on the host may run"


class Survey(NamedTuple):
    work_trees: list[Path]
    bare_repositories: list[Path]
    host_run_files: dict[str, Stamp | None]


def survey(workspace: Path) -> Survey:
    found = Survey([], [], {})
    for entry in walk(workspace):
        if entry.name in RUN_BY_THE_HOST:
            # Through a link too, since an edit of its target changes what is run.
            real = Path(os.path.realpath(entry))
            inner = walk(real) if real.is_relative_to(workspace) else ()
            for path in (entry.path, str(real), *(file.path for file in inner)):
                if Path(path).is_relative_to(workspace) and not _is_real_folder(path):
                    found.host_run_files[path] = stamp(path)
        elif entry.name.lower() == ".git":
            found.work_trees.append(Path(entry).parent)
        elif entry.name == "HEAD":
            folder = Path(entry).parent
            if os.path.lexists(folder / "objects") or os.path.lexists(folder / "commondir"):
                found.bare_repositories.append(folder)
    return found


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)

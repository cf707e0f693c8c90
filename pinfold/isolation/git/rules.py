"""The rules that let `git commit` work, and keep git's hooks and config as they are."""

import os
from collections.abc import Collection
from pathlib import Path

from pinfold.isolation.git.reading import read_line
from pinfold.isolation.git.repository import Controls, links_back, pointer_target, repository_at
from pinfold.isolation.paths import Access, Rules, access_to, follow
from pinfold.isolation.plan import Notice, Plan


def outside_git_folder(plan: Plan, forbidden: Collection[Path]) -> dict[Path, Access]:
    """Grants the git folder of a linked worktree or a submodule, which lies elsewhere."""
    repository = repository_at(plan.workspace, plan.workspace)
    if repository is None or access_to(plan.paths, repository.git_dir):
        return {}
    is_forbidden = any(repository.git_dir.is_relative_to(folder) for folder in forbidden)
    if not is_forbidden and links_back(repository, plan.workspace):
        return {repository.common_dir: plan.paths[plan.workspace]}
    plan.notify(
        Notice(
            "warning",
            f".git points to {repository.git_dir}, which does not point back, so git will not "
            "work in the sandbox. If it is this project's, add it with --allow-write, or run "
            "`git worktree repair`.",
        )
    )
    return {}


def usual_places(plan: Plan) -> set[Path]:
    """The folders whose repositories are known without a search."""
    on_the_way = (f for f in (plan.cwd, *plan.cwd.parents) if f.is_relative_to(plan.workspace))
    return {*on_the_way, *(path for path, access in plan.paths.items() if access == "write")}


def controls_at(folders: Collection[Path], workspace: Path, rules: Rules) -> Controls:
    """The control files of the repositories of these folders, if a sandbox can reach them."""
    controls = Controls(workspace)
    for folder in folders:
        if os.path.realpath(folder) != str(folder):
            continue
        controls.files[folder / ".git"] = "pointer"
        # A link on the pointer's way could be turned elsewhere while the pointer stays the same.
        if target := pointer_target(read_line(folder / ".git", workspace), folder):
            controls.named_files[target] = "pointer"
        repository = repository_at(folder, workspace)
        if repository and access_to(rules, repository.git_dir):
            controls.add(repository)
    return controls


def read_only_files(plan: Plan) -> dict[Path, Access]:
    """With those that do not exist yet, which file tools then cannot make."""
    rules: dict[Path, Access] = {}
    controls = controls_at(usual_places(plan), plan.workspace, plan.paths)
    for file, role in (controls.named_files | controls.files).items():
        real = follow(file).real
        # A `.git` folder is kept in place by the rules for what is in it.
        if role == "pointer" and not os.path.isfile(real):
            continue
        if real not in plan.paths and access_to(plan.paths, real) == "write":
            rules[real] = "read"
    return rules

"""Where a repository's parts lie, and which of its files tell git what to run."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pinfold.isolation.git.config import Config, user_files
from pinfold.isolation.git.reading import read_line
from pinfold.isolation.paths import follow, scan

Role = Literal["pointer", "commondir", "config", "hooks", "hook", "other"]

_HOOK = re.compile(
    r"update|(applypatch|commit|fsmonitor|p4|post|pre|prepare|proc|push|reference|sendemail)-.*"
)


class Repository(NamedTuple):
    git_dir: Path
    work_tree: Path | None

    @property
    def common_dir(self) -> Path:
        """Where the objects, config and hooks are. A linked worktree shares them.

        It is not read from `commondir`, which may say anything.
        """
        is_linked = self.git_dir.parent.name == "worktrees"
        if is_linked and os.path.lexists(self.git_dir / "commondir"):
            return self.git_dir.parent.parent
        return self.git_dir

    @property
    def config_files(self) -> list[Path]:
        return [self.common_dir / "config", self.git_dir / "config.worktree"]


def repository_at(folder: Path, workspace: Path) -> Repository | None:
    """The repository that `folder/.git` claims to be. It may lie anywhere: see `links_back`."""
    dot_git = folder / ".git"
    if os.path.isdir(dot_git):
        return Repository(follow(dot_git).real, folder)
    target = pointer_target(read_line(dot_git, workspace), folder)
    return Repository(follow(target).real, folder) if target else None


def pointer_target(text: str, folder: Path) -> Path | None:
    return folder / text.removeprefix("gitdir: ") if text.startswith("gitdir: ") else None


def work_tree_of(git_dir: Path, workspace: Path) -> Path | None:
    """The folder that a linked worktree's or a submodule's git folder says it belongs to."""
    if Repository(git_dir, None).common_dir != git_dir:
        back_link = read_line(git_dir / "gitdir", workspace)
        return follow((git_dir / back_link).parent).real if back_link else None
    named = Config(Repository(git_dir, None).config_files, workspace).get("core.worktree")
    return follow(git_dir / named).real if named else None


def links_back(repository: Repository, workspace: Path) -> bool:
    """Whether a git folder outside the workspace agrees that this work tree is its own."""
    return (
        not repository.git_dir.is_relative_to(workspace)
        and not workspace.is_relative_to(repository.common_dir)
        and os.path.isfile(repository.common_dir / "HEAD")
        and os.path.isdir(repository.common_dir / "objects")
        and work_tree_of(repository.git_dir, workspace) == repository.work_tree
    )


class Controls:
    """The control files of some repositories, their submodules and their other worktrees."""

    def __init__(self, workspace: Path) -> None:
        self.files: dict[Path, Role] = {}
        """As git would name them: they may be missing, or lead through links."""
        self.named_files: dict[Path, Role] = {}
        """Those that count only because a config names them, each after that config."""
        self.folders: list[Path] = []
        """Those in which another git folder can appear."""
        self.repositories: list[Repository] = []
        self._workspace = workspace
        self._seen: set[Repository] = set()
        self._users = Config(user_files(), workspace)
        self.files |= dict.fromkeys(self._users.files, "config")

    def add(self, repository: Repository) -> None:
        pending = [repository]
        while pending:
            repository = pending.pop()
            if repository not in self._seen:
                self._seen.add(repository)
                self.repositories.append(repository)
                self._add_files(repository)
                pending += self._relatives(repository)

    def _add_files(self, repository: Repository) -> None:
        git_dir, work_tree = repository
        config = Config(repository.config_files, self._workspace)
        self.files |= dict.fromkeys(repository.config_files, "config")
        self.files[git_dir / "commondir"] = "commondir"
        self.files[repository.common_dir / "info/attributes"] = "other"
        self.files[repository.common_dir / "hooks"] = "hooks"
        if work_tree:
            self.files[work_tree / ".git"] = "pointer"
        self.named_files |= {file: "config" for file in config.files if file not in self.files}
        hooks = [repository.common_dir / "hooks"]
        for named in (*self._users.all("core.hookspath"), *config.all("core.hookspath")):
            if named:
                hooks.append((work_tree or git_dir) / os.path.expanduser(named))
                self.named_files[hooks[-1]] = "hooks"
        # A hook is often a link to a script of the project's.
        for folder in hooks:
            self.named_files |= {hook: "hook" for hook in hooks_in(folder) if os.path.islink(hook)}

    def _relatives(self, repository: Repository) -> Iterator[Repository]:
        common_dir = repository.common_dir
        if common_dir != repository.git_dir:
            yield Repository(common_dir, common_dir.parent if common_dir.name == ".git" else None)
        # A submodule's name may have slashes.
        pending = [repository.git_dir / "modules", repository.git_dir / "worktrees"]
        while pending:
            self.folders.append(folder := pending.pop())
            for entry in [] if os.path.islink(folder) else scan(folder):
                inner = Path(entry)
                if entry.is_symlink():
                    self.files[inner] = "other"
                elif os.path.lexists(inner / "HEAD"):
                    yield Repository(inner, work_tree_of(inner, self._workspace))
                elif entry.is_dir():
                    pending.append(inner)
            if os.path.islink(folder):
                self.files[folder] = "other"


def hooks_in(folder: Path) -> list[Path]:
    names = (entry.name for entry in scan(folder))
    return [folder / n for n in names if _HOOK.fullmatch(n) and not n.endswith(".sample")]

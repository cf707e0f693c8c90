"""Gives git in the sandbox the user's name and habits, and none of their credentials."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxError
from pinfold.isolation.git.config import Config, Setting, is_true, render, user_files, user_folder
from pinfold.isolation.git.reading import read, read_line
from pinfold.isolation.git.repository import Repository, repository_at
from pinfold.isolation.globs import glob_matcher
from pinfold.isolation.paths import access_to
from pinfold.isolation.plan import Plan
from pinfold.isolation.supervisor import Worker

# Who commits, and what decides the content of a commit.
_CARRIED = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|safecrlf)"
    r"|pull\.(rebase|ff)|merge\.(conflictstyle|ff)|safe\.directory"
    r"|filter\.lfs\.(clean|smudge|process|required)"
)
_VARIABLES = (
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    "EMAIL",
)


class GitIdentity(Companion):
    """Writes to the sandbox's global config, so that a repository's own settings still win."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        workspace = self._plan.workspace
        config = effective_config(workspace)
        folder, variables = Path(worker.facts.home or "/", ".config/git"), _variables(config)
        if not worker.facts.home or access_to(self._plan.paths, folder):
            # That is the user's real folder, as in a repository of dotfiles.
            folder = Path(worker.facts.scratch, "git")
            variables["GIT_CONFIG_SYSTEM"] = str(folder / "config")
        carried = [setting for setting in config.settings if _CARRIED.fullmatch(setting.key)]
        carried.append(Setting("core.excludesfile", str(folder / "ignore")))
        files = {"config": render(carried), "ignore": global_ignore(config, workspace)}
        for name, content in files.items():
            path = str(folder / name)
            try:
                await worker.link.ask("write", object, content, path=path, append=False)
            except SandboxError:
                raise
            except OSError:
                continue  # A command has put something else there, and git will say what it lacks.
        if variables:
            await worker.link.ask("set_environment", object, variables=variables)
        yield


def effective_config(workspace: Path) -> Config:
    """What the host's git would read in the workspace."""
    repository = repository_at(workspace, workspace)
    if repository is None:
        return Config(user_files(), workspace, lambda condition, file: False)
    return Config(
        [*user_files(), *repository.config_files],
        workspace,
        lambda condition, file: _holds(condition, file, repository, workspace),
    )


def global_ignore(config: Config, workspace: Path) -> bytes:
    """The user's own ignore file. A repository's setting could name any file, and is left out."""
    if named := config.all("core.excludesfile"):
        users = Config(user_files(), workspace).all("core.excludesfile")
        named = [value for value in named if value in users]
    file = workspace / os.path.expanduser(named[-1]) if named else user_folder() / "ignore"
    return read(file, workspace)


def _variables(config: Config) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    # No signing key is inside, so a commit that must be signed would fail.
    unsigned = [
        Setting(k, "false") for k in ("commit.gpgsign", "tag.gpgsign") if is_true(config.get(k))
    ]
    for number, (key, value) in enumerate(unsigned):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def _holds(condition: str, file: Path, repository: Repository, workspace: Path) -> bool:
    kind, _, pattern = condition.partition(":")
    if kind == "onbranch":
        head = read_line(repository.git_dir / "HEAD", workspace)
        return _matches(f"ref: refs/heads/{pattern}", head)
    if kind == "hasconfig" and pattern.startswith("remote.*.url:"):
        settings = Config(repository.config_files, workspace).settings
        urls = (value for key, value in settings if re.fullmatch(r"remote\..*\.url", key))
        return any(_matches(pattern.removeprefix("remote.*.url:"), url) for url in urls)
    if kind not in ("gitdir", "gitdir/i"):
        return False
    start, _, rest = pattern.partition("/")
    folders = {"~": Path.home().resolve(), ".": file.resolve().parent, "": ""}
    pattern = f"{folders[start]}/{rest}" if start in folders else f"**/{pattern}"
    fold = str.lower if kind == "gitdir/i" else str
    return _matches(fold(pattern), fold(str(repository.git_dir)))


def _matches(pattern: str, text: str) -> bool:
    whole = "/" + pattern + "**" * pattern.endswith("/")
    return bool(glob_matcher(re.sub("[{}]", r"\\\g<0>", whole))(text.lstrip("/")))

"""The two settings.json files that list packages: the user's, and a project's with its trust."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.harness.packages.entries import Raw, Shelf
from pinfold.harness.resources import read_resources
from pinfold.harness.settings import user_settings
from pinfold.harness.trust import trust_chain
from pinfold.isolation.trust import TrustStore, decide_trust

Change = Callable[[list[Raw]], list[Raw]]


class SettingsFile(Protocol):
    shelf: Shelf

    def packages(self) -> list[Raw]: ...

    def change(self, change: Change) -> None:
        """Replace the list in one step, and keep every other key."""


class UsersFile:
    def __init__(self, agent_dir: Path) -> None:
        self.shelf = Shelf("user", agent_dir, agent_dir)

    def packages(self) -> list[Raw]:
        return _packages(jsonfile.read(self.shelf.settings), self.shelf)

    def change(self, change: Change) -> None:
        with jsonfile.edit(self.shelf.settings) as settings:
            settings["packages"] = change(_packages(settings, self.shelf))


class ProjectsFile:
    """Works from the bytes that trust was checked on. Trust survives its own change alone."""

    def __init__(self, cwd: Path, workspace: Path, agent_dir: Path) -> None:
        self._read = partial(read_resources, workspace, cwd, agent_dir)
        self._resources, self._workspace = self._read(), workspace
        self._store = TrustStore(agent_dir)
        self.shelf = Shelf("project", self._resources.config, agent_dir)
        self.is_users = os.path.realpath(self.shelf.base) == os.path.realpath(agent_dir)
        self.has_saved_trust = False

    def is_trusted(self) -> bool:
        """A project with nothing to load has nothing to distrust."""
        default = user_settings(self.shelf.agent_dir).default_project_trust
        chain = trust_chain(self._store, flag=None, deciders=(), default=default, ask=None)
        answer = asyncio.run(decide_trust(chain, self._resources.request))
        return answer is True or (answer is None and not self._resources.present)

    def packages(self) -> list[Raw]:
        return _packages(self._settings(), self.shelf)

    def change(self, change: Change) -> None:
        settings, before = self._settings(), self._resources
        settings["packages"] = change(_packages(settings, self.shelf))
        target = self.shelf.settings.resolve()
        if not target.is_relative_to(self._workspace):
            raise SetupError(f"{self.shelf.settings} leads out of the workspace. Remove the link.")
        if self._read().files != before.files:
            raise SetupError(f"{before.config} changed meanwhile. Review it, and try again.")
        is_new = not before.present and self.is_trusted()
        keeps_trust = is_new or self._store.standing(before.request) == "trusted"

        mode = target.stat().st_mode if target.exists() else 0o644
        target.parent.mkdir(exist_ok=True)
        jsonfile.replace(target, settings)
        target.chmod(mode)
        self._resources = after = self._read()
        aside = {self.shelf.settings: b""}
        is_only_ours = after.files | aside == before.files | aside
        if keeps_trust and is_only_ours and self._settings() == settings:
            self._store.save(after.request, True)
            self.has_saved_trust = is_new

    def _settings(self) -> jsonfile.Json:
        path = self.shelf.settings
        if reason := self._resources.unread.get(path):
            raise SetupError(f"Cannot read {path}. {reason}.")
        return jsonfile.parse(self._resources.files.get(path, b""), path)


def _packages(settings: jsonfile.Json, shelf: Shelf) -> list[Raw]:
    if not isinstance(packages := settings.get("packages") or [], list):
        raise SetupError(f"{shelf.settings}: packages must be a list.")
    return packages

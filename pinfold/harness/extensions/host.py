"""The extensions of one run: loaded around the decision on trust, attached, and reloaded."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.core.dispatcher import Invocation
from pinfold.core.events import Event
from pinfold.core.session import Session
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.extensions.registry import Discovered, Registry
from pinfold.harness.extensions.sources import (
    ExtensionChoice,
    Finder,
    Source,
    project_sources,
    user_sources,
)
from pinfold.harness.hooks import Hooks
from pinfold.harness.project import Project, SandboxOptions, load_project
from pinfold.harness.settings import user_settings
from pinfold.harness.toolbox import Toolbox
from pinfold.harness.trust import AskTrust
from pinfold.harness.ui import UI
from pinfold.isolation import Notice, find_workspace
from pinfold.isolation.plan import Notify, listing
from pinfold.isolation.trust import TrustDecider, TrustStore

if TYPE_CHECKING:
    from pinfold.harness.agent import Agent
    from pinfold.harness.extensions.failures import Failure
    from pinfold.harness.extensions.loader import Loader

LAST_WORDS_SECONDS = 5
"""How long handlers may hold up an exit that a signal or an error has caused."""


async def load_extensions(
    cwd: Path,
    agent_dir: Path,
    options: SandboxOptions,
    notify: Notify,
    choice: ExtensionChoice = ExtensionChoice(),  # noqa: B008
    *,
    ui: UI | None = None,
    ask: AskTrust | None = None,
    deciders: Sequence[TrustDecider] = (),
) -> Extensions:
    """Load the user's extensions, then the project as `load_project` does, then its extensions.

    Raises `SetupError` if one fails: it may have been a guard, so nothing runs without it.
    """
    extensions = Extensions(cwd.resolve(), agent_dir, choice, notify, ui or UI(notify))
    load = partial(load_project, cwd, agent_dir, notify=notify, ask=ask)
    await extensions.load(lambda chosen, first: load(chosen, deciders=[*first, *deciders]), options)
    extensions.deciders = deciders
    return extensions


ProjectLoader = Callable[[SandboxOptions, Sequence[TrustDecider]], Awaitable[Project]]


class Extensions:
    project: Project

    def __init__(
        self, cwd: Path, agent_dir: Path, choice: ExtensionChoice, notify: Notify, ui: UI
    ) -> None:
        self.choice, self.ui = choice, ui
        self.registry, self.hooks = Registry(), Hooks()
        self.deciders: Sequence[TrustDecider] = ()
        self.outside: dict[str, Sequence[str]] = {}
        """By kind, the names of what else runs outside the sandbox."""
        self.on_reload: list[Callable[[], Awaitable[None]]] = []
        """Called once `project` and `discovered` are new."""
        self.toolbox: Toolbox | None = None
        self.agent: Agent | None = None
        self._cwd, self._agent_dir, self._notify = cwd, agent_dir, notify
        self._loader: Loader | None = None
        self._one_reload = asyncio.Lock()
        self._is_broken = False

    @property
    def discovered(self) -> Discovered:
        return self.registry.discovered

    @property
    def session(self) -> Session:
        return self.agent.session if self.agent else self._unsaved_session

    @cached_property
    def _unsaved_session(self) -> Session:
        return Session.create(self._cwd)

    def emit(self, event: Event) -> None:
        if self.toolbox:
            self.toolbox.dispatcher.emit(event)

    def report(self, failure: Failure) -> None:
        self._notify(Notice("warning", str(failure)))
        self.emit(failure.event)

    async def load(
        self,
        load_project: ProjectLoader,
        options: SandboxOptions,
        vet: Callable[[Sequence[Source]], Awaitable[None]] | None = None,
    ) -> None:
        """Put a new set in place of the present one. On `SetupError`, that one stays."""
        registry, loader = Registry(), None
        finder, settings = Finder(find_workspace(self._cwd)), user_settings(self._agent_dir)
        deciders: list[TrustDecider] = []
        try:
            user_sources(finder, self._cwd, self._agent_dir, settings, self.choice)
            if finder.sources:
                if vet:
                    await vet(finder.sources)
                await (loader := self._new_loader(registry)).load(finder.sources)
                deciders.append(partial(loader.decide_trust, TrustStore(self._agent_dir)))
                wanted = options.sandbox or (None if options.yolo else settings.sandbox)
                if isinstance(wanted, str) and wanted in registry.backends:
                    options = replace(options, sandbox=registry.backends[wanted])
            project = await load_project(options, deciders)
            if project.trusted and self.choice.discover:
                project_sources(finder, project)
            if projects_own := finder.sources[len(registry.sources) :]:
                await (loader := loader or self._new_loader(registry)).load(projects_own)
            _check_flags(self.choice, registry)
        except BaseException:
            if loader:
                loader.discard()
            raise
        for remark in finder.remarks():
            self._notify(Notice("warning", remark))
        if finder.sources or finder.users_paths:
            from pinfold.harness.extensions.protection import with_extensions_read_only

            project = with_extensions_read_only(project, finder)
        self.project = project
        hooks = await loader.finish(self._cwd) if loader else Hooks()
        self.registry, self.hooks, self._loader = registry, hooks, loader

    def _new_loader(self, registry: Registry) -> Loader:
        from pinfold.harness.extensions.loader import Loader

        return Loader(registry, self)

    @asynccontextmanager
    async def attached(self, toolbox: Toolbox, agent: Agent | None = None) -> AsyncIterator[None]:
        """The extensions work in this block, from `session_start` to `session_shutdown`."""
        self.toolbox, self.agent = toolbox, agent
        self._install(toolbox)
        self.announce()
        self.hooks.session_started("startup")
        patience: float | None = LAST_WORDS_SECONDS
        try:
            yield
            patience = None
        finally:
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        await self.hooks.session_ending("quit")
            finally:
                if self._loader:
                    self._loader.discard()
                    self._name_changes()

    def _name_changes(self) -> None:
        from pinfold.harness.extensions.protection import changed_since_loading

        workspace = self.project.workspace
        if changed := changed_since_loading(self.registry.sources, workspace):
            advice = "Review that before you load it again: it runs outside the sandbox."
            self._notify(Notice("warning", f"{listing(changed, workspace)} changed. {advice}"))

    def _install(self, toolbox: Toolbox) -> None:
        self.hooks.guard(toolbox.dispatcher)
        toolbox.extend([*self.registry.tools.values()], self.registry.for_scripts)

    def announce(self) -> None:
        """Name what runs outside the sandbox, but for the functions of a program that embeds us."""
        names = [
            f"{each.package}/{each.name}" if each.package else each.name
            for each in self.registry.sources
            if not callable(each.entry)
        ]
        kinds = {"extensions": names, **self.outside}
        if parts := [f"{kind} {', '.join(names)}" for kind, names in kinds.items() if names]:
            self._notify(Notice("warning", f"Outside the sandbox: {'; '.join(parts)}."))

    async def reload(self) -> None:
        """Read everything anew, and ask for trust anew. The sandbox and its policy stay.

        After a `SetupError`, every tool call is blocked until a reload succeeds.
        """
        async with self._one_reload:
            await self._reload()

    async def _reload(self) -> None:
        from pinfold.harness.extensions.reloading import Reload

        assert self.toolbox
        dispatcher, hooks, loader = self.toolbox.dispatcher, self.hooks, self._loader
        if not self._is_broken:
            dispatcher.call_hooks.insert(0, self._refuse)
        self._is_broken = True
        again = Reload(self.project, self.registry.sources, self.toolbox.sandbox, self.ui)
        load = partial(again.load_project, self._notify, self.deciders)
        policy = self.project.policy
        await self.load(load, self.project.options, again.vet)
        self.project = replace(self.project, policy=policy)

        await hooks.session_ending("reload")
        hooks.release(dispatcher)
        if loader:
            loader.discard()
        try:
            self._install(self.toolbox)
            for take_part in self.on_reload:
                await take_part()
        finally:
            self.announce()
            self.hooks.session_started("reload")
        dispatcher.call_hooks.remove(self._refuse)
        self._is_broken = False

    async def _refuse(self, call: Invocation) -> str:
        return "The extensions have not been reloaded. The user must run /reload."


def _check_flags(choice: ExtensionChoice, registry: Registry) -> None:
    for name in choice.flags.keys() - registry.flags.keys():
        raise SetupError(f"No extension has the flag --{name}.{did_you_mean(name, registry.flags)}")

"""Runs the extensions' `setup` functions, and asks them what start-up needs to know."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.errors import SetupError
from pinfold.harness.extensions.api import Extension
from pinfold.harness.extensions.bus import Bus
from pinfold.harness.extensions.events import ProjectTrust, ResourcesDiscover, Trust
from pinfold.harness.extensions.failures import Failure, blamed_on, called
from pinfold.harness.extensions.hooks import ExtensionHooks
from pinfold.harness.extensions.importer import Importer
from pinfold.harness.extensions.registry import Registry
from pinfold.harness.extensions.sources import Source
from pinfold.isolation.trust import TrustRequest, TrustStore

if TYPE_CHECKING:
    from pinfold.harness.extensions.host import Extensions

ADVICE = "It may be a guard, so no tool runs without it. Mend it, or start with -ne and no -e."


class Loader:
    """Fills one registry. A run with no extensions never imports this."""

    def __init__(self, registry: Registry, host: Extensions) -> None:
        self._registry, self._host = registry, host
        self._bus = Bus(registry.handlers, host.report)
        self._importer = Importer()

    async def load(self, sources: Sequence[Source]) -> None:
        """Raises `SetupError` at the first that fails."""
        for source in sources:
            try:
                with blamed_on(source, "loading"):
                    setup = self._importer.setup_of(source)
                    if inspect.isgeneratorfunction(setup) or inspect.isasyncgenfunction(setup):
                        raise TypeError("`setup` cannot yield. Clean up on session_shutdown.")
                    await called(setup, Extension(source, self._registry, self._host))
            except Failure as failure:
                raise SetupError(f"{failure}\n{ADVICE}") from failure.__cause__
            self._registry.sources.append(source)

    async def decide_trust(self, store: TrustStore, request: TrustRequest) -> bool | None:
        if not self._bus.wants(ProjectTrust):
            return None
        event = ProjectTrust(
            request.folder, request.resources, request.digest, store.standing(request)
        )
        try:
            answer: Trust | None = await self._bus.guard(event)
        except Failure as failure:
            self._host.report(failure)
            return False
        if answer is None:
            return None
        if answer.remember:
            store.save(request, answer.trusted is True)
        return answer.trusted is True

    async def finish(self, cwd: Path) -> ExtensionHooks:
        for handler in self._bus.handlers.get(ResourcesDiscover.type, ()):
            path = handler.source.path
            folder = cwd if path is None else path.parent if path in handler.source.code else path
            event = ResourcesDiscover([], [], [])
            try:
                await self._bus.call(handler, event)
            except Failure as failure:
                self._host.report(failure)
            for kind, paths in self._registry.discovered._asdict().items():
                paths += [folder / Path(each).expanduser() for each in getattr(event, kind)]
        return ExtensionHooks(self._bus)

    def discard(self) -> None:
        self._bus.stop()
        self._importer.forget()

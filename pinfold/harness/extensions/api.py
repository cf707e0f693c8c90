"""The one object that an extension is given."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from pinfold import jsonfile
from pinfold.core import events as core
from pinfold.core.tool import Tool, ToolError
from pinfold.errors import did_you_mean
from pinfold.harness.commands import Command
from pinfold.harness.extensions import events
from pinfold.harness.extensions.failures import Failure, blamed_on, called
from pinfold.harness.extensions.handle import Handle
from pinfold.harness.extensions.registry import (
    Flag,
    Handler,
    MessageRenderer,
    Registry,
    Shortcut,
    ToolRenderer,
)
from pinfold.harness.extensions.sources import Source
from pinfold.harness.function_tool import FunctionTool
from pinfold.isolation import Backend
from pinfold.isolation.backends import BUILT_IN

if TYPE_CHECKING:
    from pinfold.harness.extensions.host import Extensions
    from pinfold.harness.extensions.provider import Stream
    from pinfold.harness.extensions.signatures import (
        Deciding,
        DecidingEither,
        E,
        F,
        Registers,
        T,
        U,
    )

EVENT_NAMES = {
    kind.type
    for module in (core, events)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, core.Event) and hasattr(kind, "type")
} - {core.ExtensionError.type}


class Extension(Handle):
    """`setup` registers with it. Handlers, tools and commands then work through it."""

    def __init__(self, source: Source, registry: Registry, host: Extensions) -> None:
        super().__init__(source, host)
        self._source, self._registry = source, registry

    @overload
    def on(self, event: Deciding[E, T]) -> Registers[E, T]: ...
    @overload
    def on(self, event: DecidingEither[E, T, U]) -> Registers[E, T | U]: ...
    @overload
    def on(self, event: type[E]) -> Registers[E, None]: ...
    @overload
    def on(self, event: str) -> Callable[[F], F]: ...
    def on(self, event: Any) -> Any:
        """Decorates a handler, sync or async, of the event with this class or name."""
        name = event if isinstance(event, str) else getattr(event, "type", repr(event))
        if name not in EVENT_NAMES:
            raise ValueError(f"There is no event {name!r}.{did_you_mean(name, EVENT_NAMES)}")

        def register(function: F) -> F:
            self._require_setup()
            self._registry.handlers.setdefault(name, []).append(Handler(self._source, function))
            return function

        return register

    @overload
    def tool(self, function: F) -> F: ...
    @overload
    def tool(
        self, *, name: str | None = None, read_only: bool = False, offered: bool = True
    ) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, *, offered: bool = True, **options: Any) -> Any:
        """Decorates a typed function, as `FunctionTool` takes it, but sync or async."""
        if function is None:
            return functools.partial(self.tool, offered=offered, **options)

        @functools.wraps(function)
        async def run(**arguments: Any) -> Any:
            try:
                with blamed_on(self._source, f"the tool {tool.name}"):
                    return await called(function, **arguments)
            except Failure as failure:
                if isinstance(failure.__cause__, ToolError | OSError):
                    raise failure.__cause__ from None
                self._host.report(failure)
                raise ToolError(str(failure)) from None

        tool = FunctionTool(run, **options)
        self.add_tool(tool, offered=offered)
        return function

    def add_tool(self, tool: Tool, *, offered: bool = True) -> None:
        """It replaces a built-in tool of its name. If it is not offered, only scripts reach it."""
        self._claim("tool", tool.name, r"[A-Za-z0-9_-]{1,64}")
        self._registry.tools[tool.name] = tool
        if not offered:
            self._registry.for_scripts.add(tool.name)

    def command(
        self,
        name: str,
        description: str = "",
        *,
        argument_hint: str = "",
        complete: Callable[[str], Sequence[str]] | None = None,
    ) -> Callable[[F], F]:
        """Decorates the function for `/name`. It is given the rest of the line."""
        if callable(name):
            raise TypeError('It needs a name, as in @pinfold.command("hello").')
        source, during = self._source, f"/{name}"
        completing = complete and self._harmless(complete, during)

        def register(function: F) -> F:
            async def run(arguments: str) -> None:
                try:
                    with blamed_on(source, during):
                        await called(function, arguments)
                except Failure as failure:
                    self._host.emit(failure.event)
                    raise

            self._claim("command", name, r"[^\s/]+")
            self._registry.commands[name] = Command(
                name, description, "extension", source.path, source.scope, source.package,
                argument_hint, completing and (lambda text: completing(text) or ()), run,
            )  # fmt: skip
            return function

        return register

    def shortcut(self, key: str, description: str = "") -> Callable[[F], F]:
        """Decorates the function for a key of the terminal UI, such as `ctrl+alt+p`."""
        key = key.lower()

        def register(function: F) -> F:
            async def run() -> None:
                try:
                    with blamed_on(self._source, key):
                        await called(function)
                except Failure as failure:
                    self._host.report(failure)

            self._claim("shortcut", key, r"\S+")
            self._registry.shortcuts[key] = Shortcut(key, description, run)
            return function

        return register

    def flag(self, name: str, help: str) -> bool:
        """Add `--name` to the command line, and tell whether it was given."""
        return bool(self._add_flag(name, Flag(help, takes_value=False)))

    def option(self, name: str, help: str) -> str | None:
        """Add `--name VALUE` to the command line, and give its value."""
        value = self._add_flag(name, Flag(help, takes_value=True))
        return None if value is None else str(value)

    def provider(self, name: str, config: jsonfile.Json, stream: Stream | None = None) -> None:
        """Add a provider, with `config` as in models.json. `stream` answers in place of HTTP."""
        from pinfold.harness.extensions.provider import StreamProvider
        from pinfold.harness.models.config import provider_entry

        self._claim("provider", name, r"[^\s/]+")
        entry = provider_entry(
            name, (config | {"api": name, "baseUrl": "none"} if stream else config), "Its config"
        )
        self._registry.providers[name] = entry, stream and StreamProvider(stream, self._source)

    def backend(self, backend: Backend) -> None:
        """Add a sandbox, which `--sandbox` then takes by its `name`."""
        if self._source.scope == "project":
            raise ValueError("A project cannot choose its own sandbox. Add it in the agent folder.")
        if not isinstance(backend, Backend) or backend.name in ("auto", *BUILT_IN):
            raise ValueError("It takes an instance of a Backend with a name of its own.")
        self._claim("sandbox", backend.name, r"\S+")
        self._registry.backends[backend.name] = backend

    def tool_renderer(self, tool_name: str) -> Callable[[ToolRenderer], None]:
        """Decorates the function that draws this tool's calls in the terminal UI."""
        return functools.partial(
            self._add_renderer, self._registry.tool_renderers, "tool", tool_name
        )

    def message_renderer(self, custom_type: str) -> Callable[[MessageRenderer], None]:
        renderers = self._registry.message_renderers
        return functools.partial(self._add_renderer, renderers, "message", custom_type)

    def _require_setup(self) -> None:
        if any(source is self._source for source in self._registry.sources):
            raise RuntimeError("Register this in setup(), which has already returned.")

    def _claim(self, kind: str, name: str, pattern: str) -> None:
        self._require_setup()
        if not re.fullmatch(pattern, name):
            raise ValueError(f"{name!r} cannot name a {kind}: it must match {pattern}")
        if owner := self._registry.owners.get(what := f"the {kind} {name}"):
            raise ValueError(f"{owner.path or owner.name} has already registered {what}.")
        self._registry.owners[what] = self._source

    def _add_flag(self, name: str, flag: Flag) -> bool | str | None:
        self._claim("flag", name, r"[a-z0-9][a-z0-9-]*")
        if name in self._host.choice.taken_flags:
            raise ValueError(f"--{name} is one of Pinfold's own flags.")
        self._registry.flags[name] = flag
        return self._host.choice.flags.get(name)

    def _add_renderer(self, renderers: dict[str, Any], kind: str, name: str, render: Any) -> None:
        self._claim(f"{kind} renderer", name, r".+")
        renderers[name] = self._harmless(render, f"the renderer of {name}")

    def _harmless(self, function: Callable[..., T], during: str) -> Callable[..., T | None]:
        """For what a screen calls again and again: a failure gives None, and is reported once."""
        has_failed = False

        def run(*arguments: Any) -> T | None:
            nonlocal has_failed
            try:
                with blamed_on(self._source, during):
                    return function(*arguments)
            except Failure as failure:
                if not has_failed:
                    self._host.report(failure)
                has_failed = True
                return None

        return run

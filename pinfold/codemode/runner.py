"""The public face of the executor. It imports the engine only when a script is to run."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from pinfold.codemode.types import (
    JSON,
    LateTools,
    Limits,
    Result,
    ScriptError,
    ToolFunction,
    Tools,
    described,
)
from pinfold.codemode.typescript import declarations


class Codemode:
    """Runs scripts against a set of tools. It is cheap to make, and runs any number at once.

    `engine` names another copy of the pinned QuickJS build, in place of the installed one.
    `functions` become async globals, named like `api` or `models.classify`. Each gets the list of
    the script's arguments, and its None is `undefined`. Their calls count as tool calls do.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        *,
        functions: Mapping[str, ToolFunction] | None = None,
        late_tools: LateTools | None = None,
        limits: Limits | None = None,
        engine: Path | None = None,
    ) -> None:
        self._tools = described(tools or {})
        self._functions, self._late_tools = functions or {}, late_tools
        self._limits = limits or Limits()
        self._engine = None if engine is None else Path(engine)

    def declarations(self) -> str:
        """The tools as TypeScript, for a model's prompt."""
        return declarations(self._tools)

    def preload(self) -> None:
        """Start loading the engine in the background, so that the first script need not wait."""
        from pinfold.codemode.engine import load

        load(self._engine)

    async def run(
        self,
        source: str,
        *,
        store: Mapping[str, JSON] | None = None,
        abort: asyncio.Event | None = None,
    ) -> Result:
        """Run `source`, the body of an async function, in a fresh VM.

        `store` is what `load` reads; it is not changed. Setting `abort` ends the script with the
        output so far. A script's fault is never raised: it is the result's `error`. However the
        run ends, even by cancellation, its tool calls have ended first.
        """
        from pinfold.codemode.execution import Execution
        from pinfold.codemode.source import SourceError, parse_script

        try:
            script = parse_script(source)
        except SourceError as error:
            return Result(error=ScriptError("script", str(error)))
        execution = Execution(
            script, self._tools, self._functions, self._late_tools, self._limits, store or {}, abort
        )
        return await execution.run(self._engine)

"""`codemode`: a script whose only power is to call the other tools through the dispatcher."""

import asyncio
import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pinfold.codemode import (
    Codemode,
    LateTools,
    Result,
    ScriptError,
    ScriptTool,
    TextOutput,
    ToolFunction,
)
from pinfold.core.dispatcher import Dispatcher, shortened
from pinfold.core.messages import Json, Text, Usage, text_of
from pinfold.core.tool import Arguments, Tool, ToolContext, ToolError, ToolResult
from pinfold.tools.options import ToolOptions
from pinfold.tools.progress import Progress
from pinfold.tools.script_guide import script_guide
from pinfold.tools.script_output import render
from pinfold.tools.spill import SpillFolder
from pinfold.tools.store import Store

if TYPE_CHECKING:
    from pinfold.tools.mcp import Upstreams

MAX_LISTED_CALLS = 1000
LOOKUPS = ("api", "searchTools", "describeTool", "describeNamespace")
MODELS = ("getModelsOfType", "getAvailableOfType", "getModelOfType", "classify", "generateImages")
_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

ModelFunctions = Callable[[Usage], Mapping[str, ToolFunction]]
"""Gives one script the functions of `MODELS`, which add what they spend to the usage."""


class CodemodeArguments(Arguments):
    code: str


class CodemodeTool(Tool):
    """Its result's `value` is the script's own `Result`."""

    name = "codemode"
    accepts = CodemodeArguments
    scriptable = False

    def __init__(self, options: ToolOptions, store: Store, spills: SpillFolder) -> None:
        self._options, self._store, self.spills = options, store, spills
        self.upstreams: Upstreams | None = None
        self.models: ModelFunctions | None = None
        self.describe([])

    def describe(self, tools: Iterable[Tool], shown: Collection[str] = ()) -> None:
        """Make the description fit the dispatcher's tools, of which the model sees `shown`."""
        scriptable = [tool for tool in tools if tool.scriptable]
        more = [self.upstreams.guide] if self.upstreams else []
        self.description = script_guide(scriptable, shown, more, has_models=bool(self.models))
        vars(self).pop("spec", None)

    def preload(self) -> None:
        """Start loading the engine in the background, so that the first script need not wait."""
        Codemode(engine=self._options.engine).preload()

    async def run(self, arguments: CodemodeArguments, context: ToolContext) -> ToolResult:
        calls = _Calls(context, self.upstreams, self.models)
        if self.upstreams and "ALL_TOOLS" in arguments.code:
            await self.upstreams.settle()  # That list is made before the script starts.
        tools = {
            name: ScriptTool(partial(calls.make, name), tool.description)
            for name, tool in context.tools.items()
        }
        functions = {name: partial(calls.look_up, name) for name in LOOKUPS}
        if self.models:
            functions |= {f"models.{name}": partial(calls.use_model, name) for name in MODELS}
        codemode = Codemode(
            tools,
            functions=functions,
            late_tools=LateTools("mcp", calls.make_late) if self.upstreams else None,
            limits=self._options.script_limits,
            engine=self._options.engine,
        )
        abort = asyncio.Event()
        with calls.progress:
            # Aborting, unlike cancelling, leaves a result with the output so far.
            script = asyncio.create_task(
                codemode.run(arguments.code, store=self._store.load(), abort=abort)
            )
            try:
                result = await asyncio.shield(script)
            except asyncio.CancelledError:
                abort.set()
                context.report(await self._present(await script, calls))
                raise
        presented = await self._present(result, calls)
        if result.store_writes:
            self._store.commit(result.store_writes.set, result.store_writes.delete)
        return presented

    async def _present(self, result: Result, calls: "_Calls") -> ToolResult:
        content, saved = await render(result, self.spills, self._options.resize_images)
        details = calls.details() | ({"fullOutputPath": saved} if saved else {})
        return ToolResult(content, details, is_error=not result.ok, value=result, usage=calls.usage)


async def run_script(
    dispatcher: Dispatcher, code: str, abort: asyncio.Event | None = None
) -> Result:
    """Run a user's script by the road that a model's takes, and give its whole result."""
    outcome = await dispatcher.call(CodemodeTool.name, {"code": code}, abort=abort)
    if isinstance(outcome.value, Result):
        return outcome.value
    # It never started, or a hook has replaced its output.
    text = text_of(outcome.content)
    if not outcome.is_error:
        return Result(output=[TextOutput(text)])
    return Result(error=ScriptError("aborted" if abort and abort.is_set() else "script", text))


class _Calls:
    """Makes a script's calls, and lists them for the screen."""

    def __init__(
        self, context: ToolContext, upstreams: "Upstreams | None", models: ModelFunctions | None
    ) -> None:
        self._context, self._upstreams, self._models = context, upstreams, models
        self.usage: Usage | None = None
        self._listed: list[Json] = []
        self._count = 0
        self.progress = Progress(context, self._snapshot)

    async def make(self, name: str, arguments: Any) -> Any:
        self._count += 1
        entry: Json = {"id": f"{self._context.call_id}/{self._count}", "name": name}
        if self._count <= MAX_LISTED_CALLS:
            entry |= {"args": _compact_json(shortened(arguments)), "status": "running"}
            self._listed.append(entry)
        self.progress.changed()
        started, status = time.perf_counter(), "cancelled"
        try:
            result = await self._context.call(name, arguments)
            status = "error" if result.is_error else "ok"
        finally:
            entry.update(status=status, durationMs=round((time.perf_counter() - started) * 1000, 1))
            self.progress.changed()
        if result.is_error:
            entry["error"] = shortened(text_of(result.content))
        return _for_script(result)

    async def make_late(self, name: str, arguments: Any) -> Any:
        assert self._upstreams
        return await self.make(await self._upstreams.locate(name), arguments)

    async def look_up(self, function: str, arguments: list[Any]) -> Any:
        from pinfold.tools.discovery import Discovery

        discovery = Discovery(self._context, self._upstreams, has_models=bool(self._models))
        return await discovery.answer(function, arguments)

    async def use_model(self, function: str, arguments: list[Any]) -> Any:
        return await self._model_functions[function](arguments)

    @cached_property
    def _model_functions(self) -> Mapping[str, ToolFunction]:
        assert self._models
        self.usage = Usage()
        return self._models(self.usage)

    def details(self) -> Json:
        unlisted = self._count - len(self._listed)
        listed = [dict(entry) for entry in self._listed]
        return {"calls": listed} | ({"unlistedCalls": unlisted} if unlisted else {})

    def _snapshot(self) -> ToolResult:
        return ToolResult(details=self.details())


def _for_script(result: ToolResult) -> Any:
    if result.value is not None:
        return result.value
    text = text_of(result.content)
    if result.is_error:
        raise ToolError(text)
    image = next((block for block in result.content if not isinstance(block, Text)), None)
    return image.to_json() | {"note": text} if image else text

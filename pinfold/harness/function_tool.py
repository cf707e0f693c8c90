"""Makes a tool of a typed async function."""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic_core import to_jsonable_python

from pinfold.core.tool import Tool, ToolContext, ToolResult
from pinfold.harness.plain_types import plain_parameters, plain_schema

ToolFunction = Callable[..., Awaitable[Any]]


class FunctionTool(Tool):
    """The function's name, docstring and annotations become the tool's name, text and schema.

    A parameter of type `ToolContext` gets the call's context. The function may return text, a
    `ToolResult`, or anything that pydantic can turn into JSON.
    """

    def __init__(
        self, function: ToolFunction, *, name: str | None = None, read_only: bool = False
    ) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"A tool is a Tool or an `async def` function, not {function!r}.")
        self.name = name or function.__name__
        self.description = inspect.getdoc(function) or ""
        self.read_only = read_only
        self._function = function
        self._hints = get_type_hints(function, include_extras=True)
        self._context_names = [key for key, hint in self._hints.items() if hint is ToolContext]
        self._fields: dict[str, tuple[Any, Any]] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{self.name} is called by keyword, so it cannot take {parameter}.")
            if name not in self._context_names:
                self._fields[name] = self._hints.get(name, Any), parameter.default
        # Asked for now, so that an annotation that has no schema fails where the tool is made.
        self.parameters = plain_parameters(self._fields) or self.parameters
        _ = self.output_schema

    @cached_property
    def accepts(self) -> type[BaseModel]:  # type: ignore[override]
        fields: dict[str, Any] = {}
        for name, (hint, default) in self._fields.items():
            # Under an alias, a parameter may have a name that pydantic keeps for itself.
            default = ... if default is inspect.Parameter.empty else default
            fields[f"argument{len(fields)}"] = (Annotated[hint, Field(alias=name)], default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:  # type: ignore[override]
        returns = self._hints.get("return", Any)
        if returns in (str, ToolResult, type(None)):
            return None
        return plain_schema(returns) or TypeAdapter(returns).json_schema(mode="serialization")

    async def run(self, arguments: Any, context: ToolContext) -> ToolResult:
        named = dict(zip(self._fields, vars(arguments).values(), strict=True))
        returned = await self._function(**named, **dict.fromkeys(self._context_names, context))
        if isinstance(returned, ToolResult):
            return returned
        if returned is None or isinstance(returned, str):
            return ToolResult.of("(no result)" if returned is None else returned)
        value = to_jsonable_python(returned, inf_nan_mode="null")
        result = ToolResult.of(json.dumps(value, ensure_ascii=False))
        result.value = value
        return result

"""What a tool is: a name, a schema and one async function."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from pinfold.core.messages import Content, Json, Text, ToolSpec, Usage

_CONTROLS = bytes([*range(9), 11, *range(14, 32)])
_UNPRINTABLE = rf"[{_CONTROLS.decode()}\x9b\ud800-\udfff]"


def printable(text: str) -> str:
    """Text that any provider takes: a control character becomes its symbol, a lone surrogate �."""
    with suppress(UnicodeEncodeError):
        # Nearly all text is clean, and this finds that out ten times as fast as the pattern.
        data = text.encode()
        if len(data.translate(None, _CONTROLS)) == len(data) and "\x9b" not in text:
            return text
    return re.sub(
        _UNPRINTABLE, lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "�", text
    )


class ToolError(Exception):
    """A failure that the caller can act on. The message becomes the result."""


@dataclass(slots=True)
class ToolResult:
    content: list[Content] = field(default_factory=list)
    """For the model."""
    details: Json | None = None
    """For the screen and the session."""
    is_error: bool = False
    value: Any = None
    """For a script, which gets it even with `is_error`. If None, the script gets the text."""
    usage: Usage | None = None

    @classmethod
    def of(cls, text: str, details: Json | None = None, *, is_error: bool = False) -> "ToolResult":
        return cls([Text(text=text)], details, is_error)


class ToolContext(Protocol):
    """One call's link to the dispatcher."""

    @property
    def call_id(self) -> str: ...

    @property
    def from_script(self) -> bool:
        """Whether a program takes the result, and so wants whole data with no hints in it."""

    @property
    def tools(self) -> Mapping[str, "Tool"]:
        """The tools that `call` can reach."""

    def report(self, progress: ToolResult) -> None:
        """Show the result so far. If the call is cancelled, the last report is its result."""

    async def call(self, name: str, arguments: Any) -> ToolResult:
        """Call another tool through the dispatcher. Its failure is a result, not an exception."""


class Arguments(BaseModel):
    """Base of a tool's parameters: snake_case in Python, camelCase for the model.

    An unknown one is an error: to ignore `append: true` would destroy a file.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, extra="forbid", defer_build=True
    )


class Tool:
    """Subclass this, name an `Arguments` model in `accepts`, and write `run`.

    A tool whose schema comes from elsewhere overrides `parameters` and `validate` instead.
    """

    name: str
    description: str
    accepts: ClassVar[type[BaseModel]] = Arguments
    output_schema: Json | None = None
    """The shape of `ToolResult.value`, for a tool that sets it."""
    read_only: bool = False
    """It changes nothing, so its calls may overlap."""
    scriptable: bool = True
    """Other tools, and so scripts, may call it."""

    async def run(self, arguments: Any, context: ToolContext) -> ToolResult:
        """Do the work. Raise `ToolError` or `OSError` to fail; clean up when cancelled."""
        raise NotImplementedError

    def validate(self, arguments: Json) -> Any:
        """Turn the caller's JSON into what `run` takes, or raise `ToolError`."""
        try:
            return self.accepts.model_validate(arguments)
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
                for fault in error.errors(include_url=False, include_input=False)[:10]
            )
            names = ", ".join(self.parameters.get("properties", ())) or "none"
            raise ToolError(
                f"Invalid arguments for {self.name}: {faults}. Its parameters: {names}."
            ) from None

    @cached_property
    def parameters(self) -> Json:
        schema = self.accepts.model_json_schema()
        schema = _plain_schema(schema, schema.pop("$defs", {}))
        # The model's docstring is for programmers; the tool has its own description.
        return {key: value for key, value in schema.items() if key != "description"}

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=self.parameters)


def _plain_schema(schema: Json, definitions: Json, enclosing: tuple[str, ...] = ()) -> Json:
    """Drop pydantic's titles, references and nullable unions: they cost tokens or upset servers."""
    schema = {key: value for key, value in schema.items() if key != "title"}
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    if schema.get("default", ...) is None:
        del schema["default"]
        choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
        if len(choices) == 1:
            del schema["anyOf"]
            schema = choices[0] | schema
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        if name in enclosing:
            return {"type": "object"} | schema
        return _plain_schema(definitions[name] | schema, definitions, (*enclosing, name))

    def plain(inner: Json) -> Json:
        return _plain_schema(inner, definitions, enclosing)

    for key, value in schema.items():
        if key == "properties":
            schema[key] = {name: plain(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            schema[key] = [plain(inner) for inner in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            schema[key] = plain(value)
    return schema

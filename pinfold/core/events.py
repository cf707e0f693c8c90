"""What a run tells its watchers. As JSON, these are the events of Pi's streams."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic.alias_generators import to_camel

from pinfold.core.messages import AssistantMessage, Json, Record
from pinfold.core.tool import ToolResult


class Event:
    """Subclasses are dataclasses without `eq` and `repr`, whose making would slow every start."""

    type: ClassVar[str]

    def to_json(self) -> Json:
        fields = {to_camel(name): _plain(value) for name, value in vars(self).items()}
        return {"type": self.type} | {k: v for k, v in fields.items() if v is not None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


Emit = Callable[[Event], None]


def _plain(value: Any) -> Any:
    if isinstance(value, Record | Event):
        return value.to_json()
    if isinstance(value, ToolResult):
        details = {} if value.details is None else {"details": value.details}
        return {"content": _plain(value.content)} | details
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value


@dataclass(eq=False, repr=False)
class MessageUpdate(Event):
    """One step in a streamed answer."""

    type = "message_update"
    message: AssistantMessage
    """The answer so far. It goes on growing."""
    change: Json
    """`{type, contentIndex, ...}`; the type is `text|thinking|toolcall` + `_start|_delta|_end`."""

    def to_json(self) -> Json:
        usage = self.message.usage.to_json()
        return {"type": self.type, "usage": usage, "assistantMessageEvent": self.change}


@dataclass(eq=False, repr=False)
class ToolExecutionStart(Event):
    type = "tool_execution_start"
    tool_call_id: str
    tool_name: str
    args: Any
    parent_tool_call_id: str | None = None


@dataclass(eq=False, repr=False)
class ToolExecutionUpdate(Event):
    type = "tool_execution_update"
    tool_call_id: str
    tool_name: str
    args: Any
    partial_result: ToolResult
    parent_tool_call_id: str | None = None


@dataclass(eq=False, repr=False)
class ToolExecutionEnd(Event):
    type = "tool_execution_end"
    tool_call_id: str
    tool_name: str
    result: ToolResult
    is_error: bool
    duration_ms: int
    parent_tool_call_id: str | None = None

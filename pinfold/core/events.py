"""What a run tells its watchers. As JSON, these are the events of Pi's streams."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic.alias_generators import to_camel

from pinfold.core.messages import AssistantMessage, Json, Record, ToolResultMessage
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
CompactionReason = Literal["manual", "threshold", "overflow"]


def _plain(value: Any) -> Any:
    if isinstance(value, Record | Event):
        return value.to_json()
    if isinstance(value, ToolResult):
        more = {"details": value.details, "structuredContent": value.value}
        return {"content": _plain(value.content)} | {k: v for k, v in more.items() if v is not None}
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


@dataclass(eq=False, repr=False)
class MessageStart(Event):
    type = "message_start"
    message: Record


@dataclass(eq=False, repr=False)
class MessageEnd(Event):
    """The message is final, and in the session."""

    type = "message_end"
    message: Record


class TurnStart(Event):
    type = "turn_start"


@dataclass(eq=False, repr=False)
class TurnEnd(Event):
    type = "turn_end"
    message: AssistantMessage
    tool_results: list[ToolResultMessage]


class AgentStart(Event):
    type = "agent_start"


@dataclass(eq=False, repr=False)
class AgentEnd(Event):
    """The loop has stopped. A retry, a compaction or a queued message may start it again."""

    type = "agent_end"
    messages: list[Record]
    will_retry: bool


@dataclass(eq=False, repr=False)
class AgentSettled(Event):
    """The last event of a run."""

    type = "agent_settled"
    aborted: bool
    error_message: str | None = None


@dataclass(eq=False, repr=False)
class QueueUpdate(Event):
    type = "queue_update"
    steering: list[str]
    follow_up: list[str]


@dataclass(eq=False, repr=False)
class AutoRetryStart(Event):
    type = "auto_retry_start"
    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str


@dataclass(eq=False, repr=False)
class AutoRetryEnd(Event):
    type = "auto_retry_end"
    success: bool
    attempt: int
    final_error: str | None = None


class SummarizationRetryScheduled(AutoRetryStart):
    type = "summarization_retry_scheduled"


@dataclass(eq=False, repr=False)
class SummarizationRetryAttemptStart(Event):
    type = "summarization_retry_attempt_start"
    source: Literal["compaction", "branchSummary"]
    reason: CompactionReason | None


class SummarizationRetryFinished(Event):
    type = "summarization_retry_finished"


@dataclass(eq=False, repr=False)
class CompactionStart(Event):
    type = "compaction_start"
    reason: CompactionReason


@dataclass(eq=False, repr=False)
class CompactionEnd(Event):
    type = "compaction_end"
    reason: CompactionReason
    result: Record | None = None
    aborted: bool = False
    will_retry: bool = False
    error_message: str | None = None


@dataclass(eq=False, repr=False)
class EntryAppended(Event):
    """A `custom` or `context_edit` entry was added to the session."""

    type = "entry_appended"
    entry: Json


@dataclass(eq=False, repr=False)
class SessionInfoChanged(Event):
    type = "session_info_changed"
    name: str | None


@dataclass(eq=False, repr=False)
class ThinkingLevelChanged(Event):
    type = "thinking_level_changed"
    level: str


@dataclass(eq=False, repr=False)
class BashExecutionUpdate(Event):
    """Output of a command that the user runs."""

    type = "bash_execution_update"
    id: str | None
    delta: str


@dataclass(eq=False, repr=False)
class ExtensionError(Event):
    type = "extension_error"
    extension_path: str
    event: str
    error: str

"""What a conversation is made of. As JSON, these are the messages of Pi's sessions and streams."""

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Json = dict[str, Any]
StopReason = Literal["stop", "length", "toolUse", "error", "aborted", "deferred", "pending"]


class Record(BaseModel):
    """Has snake_case names in Python and camelCase in JSON, and keeps fields it does not know."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        # A run pays only for the kinds of record that it meets.
        defer_build=True,
    )

    def to_json(self) -> Json:
        """Plain data for `json.dumps`, which unlike pydantic can write a lone surrogate."""
        return self.model_dump(exclude_none=True)


class Text(Record):
    type: Literal["text"] = "text"
    text: str
    text_signature: str | None = None


class Image(Record):
    type: Literal["image"] = "image"
    data: str
    """Base64."""
    mime_type: str


class Thinking(Record):
    type: Literal["thinking"] = "thinking"
    thinking: str
    thinking_signature: str | None = None
    redacted: bool | None = None


class ToolCall(Record):
    type: Literal["toolCall"] = "toolCall"
    id: str
    name: str
    arguments: Json = Field(default_factory=dict)
    thought_signature: str | None = None
    malformed: str | None = None
    """Why the model's arguments could not be read. Such a call is failed, not run."""


Content = Annotated[Text | Image, Field(discriminator="type")]
AssistantContent = Annotated[Text | Thinking | ToolCall, Field(discriminator="type")]


class Cost(Record):
    """In dollars."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0


class Usage(Record):
    """In tokens. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int | None = None
    total_tokens: int = 0
    cost: Cost = Field(default_factory=Cost)


class ToolSpec(Record):
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: Json


class _Timed(Record):
    timestamp: int = Field(default_factory=lambda: time.time_ns() // 1_000_000)


class UserMessage(_Timed):
    role: Literal["user"] = "user"
    content: str | list[Content]


class AssistantMessage(_Timed):
    role: Literal["assistant"] = "assistant"
    content: list[AssistantContent] = Field(default=[])
    api: str
    provider: str
    model: str
    usage: Usage = Field(default_factory=Usage)
    stop_reason: StopReason = "pending"
    error_message: str | None = None
    response_id: str | None = None
    raw_stop_reason: str | None = None
    thinking_level: str | None = None
    duration_ms: int | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class ToolResultMessage(_Timed):
    role: Literal["toolResult"] = "toolResult"
    tool_call_id: str
    tool_name: str
    content: list[Content]
    is_error: bool = False
    details: Any = None
    duration_ms: int | None = None
    nested_calls: Json | None = None
    usage: Usage | None = None


ModelMessage = UserMessage | AssistantMessage | ToolResultMessage
"""The messages that a provider can send."""


def text_of(content: str | list[Content] | list[AssistantContent]) -> str:
    """The text blocks of a message, joined by newlines."""
    if isinstance(content, str):
        return content
    return "\n".join(block.text for block in content if isinstance(block, Text))

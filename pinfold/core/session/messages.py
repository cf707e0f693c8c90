"""The messages that a session holds beside a model's own, and what the model sees of them."""

import time
from typing import Any, Literal

from pydantic import Field, ValidationError

from pinfold.core.messages import (
    AssistantMessage,
    Content,
    Json,
    ModelMessage,
    Record,
    Text,
    ToolResultMessage,
    UserMessage,
)
from pinfold.core.session.lines import milliseconds


class _Timed(Record):
    timestamp: int = Field(default_factory=lambda: time.time_ns() // 1_000_000)


class SystemMessage(_Timed):
    """A change to the prompt and the tools. A section of None is removed."""

    role: Literal["system"] = "system"
    content: str | list[Content] = ""
    sections: dict[str, str | None] | None = None
    tools_added: list[Json] | None = None
    tools_removed: list[Json] | None = None


class BashExecution(_Timed):
    """A command that the user ran."""

    role: Literal["bashExecution"] = "bashExecution"
    command: str
    output: str = ""
    exit_code: int | None = None
    cancelled: bool = False
    truncated: bool = False
    full_output_path: str | None = None
    exclude_from_context: bool | None = None


class CustomMessage(_Timed):
    """What an extension tells the model."""

    role: Literal["custom"] = "custom"
    custom_type: str = ""
    content: str | list[Content]
    display: bool = True
    details: Any = None


class BranchSummary(_Timed):
    role: Literal["branchSummary"] = "branchSummary"
    summary: str
    from_id: str | None = None


class CompactionSummary(_Timed):
    role: Literal["compactionSummary"] = "compactionSummary"
    summary: str
    tokens_before: int = 0


Message = (
    ModelMessage | SystemMessage | BashExecution | CustomMessage | BranchSummary | CompactionSummary
)

_ROLES: dict[str, type[Message]] = {
    "user": UserMessage,
    "assistant": AssistantMessage,
    "toolResult": ToolResultMessage,
    "system": SystemMessage,
    "bashExecution": BashExecution,
    "custom": CustomMessage,
    "branchSummary": BranchSummary,
    "compactionSummary": CompactionSummary,
}
_ENTRY_ROLES = {
    "custom_message": ("custom", ("customType", "content", "display", "details")),
    "branch_summary": ("branchSummary", ("summary", "fromId")),
    "compaction": ("compactionSummary", ("summary", "tokensBefore")),
}
_STAND_INS: Json = {"content": [], "api": "", "provider": "", "model": "", "toolName": ""}


def message_of(entry: Json) -> Message | None:
    """The message in an entry, if it has one that we know. Raises `ValueError` if it is broken."""
    if entry["type"] == "message":
        return parse_message(entry.get("message"))
    if entry["type"] not in _ENTRY_ROLES:
        return None
    role, keys = _ENTRY_ROLES[entry["type"]]
    fields = {key: entry[key] for key in keys if key in entry}
    return parse_message(fields | {"role": role, "timestamp": milliseconds(entry.get("timestamp"))})


def parse_message(data: object) -> Message | None:
    """Read as much of a message as we understand: one odd block or field does not lose the rest."""
    if not isinstance(data, dict):
        raise ValueError("a message must be an object")
    kind = _ROLES.get(str(data.get("role")))
    if kind is None:
        return None
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        places = [fault["loc"] for fault in error.errors() if fault["loc"]]
    odd_fields = {str(place[0]) for place in places}
    kept = {key: _STAND_INS[key] for key in odd_fields & _STAND_INS.keys()}
    kept |= {key: value for key, value in data.items() if key not in odd_fields}
    content = data.get("content")
    if "content" in odd_fields and isinstance(content, str):
        kept["content"] = [Text(text=content)]
    elif "content" in odd_fields and isinstance(content, list):
        odd_blocks = {step for place in places if place[0] == "content" for step in place}
        kept["content"] = [block for at, block in enumerate(content) if at not in odd_blocks]
    return kind.model_validate(kept)


def for_model(message: Message) -> ModelMessage | None:
    """The message as a provider takes it; None for one that the model is not to see."""
    content: str | list[Content]
    match message:
        case AssistantMessage():
            return None if message.stop_reason in ("error", "aborted") else message
        case UserMessage() | ToolResultMessage():
            return message
        case CustomMessage():
            content = message.content
        case BashExecution() if not message.exclude_from_context:
            content = _describe_command(message)
        case BranchSummary() if message.summary:
            content = _wrap("This conversation took another path and came back.", message.summary)
        case CompactionSummary():
            content = _wrap("The earlier part of this conversation is left out.", message.summary)
        case _:
            return None
    blocks: list[Content] = [Text(text=content)] if isinstance(content, str) else content
    return UserMessage(content=blocks, timestamp=message.timestamp)


def _wrap(lead: str, summary: str) -> str:
    return f"{lead} This is what happened there:\n\n<summary>\n{summary}\n</summary>"


def _describe_command(run: BashExecution) -> str:
    lines = [f"I ran this command myself:\n$ {run.command}", run.output or "[It printed nothing.]"]
    if run.cancelled:
        lines.append("[I cancelled it.]")
    elif run.exit_code:
        lines.append(f"[Exit code {run.exit_code}.]")
    if run.truncated:
        where = f" All of it is in {run.full_output_path}." if run.full_output_path else ""
        lines.append(f"[The output was cut.{where}]")
    return "\n".join(lines)

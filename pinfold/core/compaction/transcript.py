"""Messages as one plain text, which a model reads as a record and does not try to continue."""

import json
from collections.abc import Iterable, Iterator

from pinfold.core.messages import (
    AssistantMessage,
    Content,
    Text,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from pinfold.core.session import BashExecution, Item

MAX_TOOL_CHARACTERS = 2000
PART_START = "\n\n["


def flatten(items: Iterable[Item]) -> str:
    """What was said and done, without thinking, and with what tools took and gave trimmed."""
    return "\n\n".join(f"[{who}] {text}" for item in items for who, text in _parts(item))


def _parts(item: Item) -> Iterator[tuple[str, str]]:
    sent = item.sent
    if isinstance(sent, AssistantMessage):
        if text := text_of(sent.content):
            yield "assistant", text
        for call in sent.tool_calls:
            yield "tool call", _describe_call(call)
    elif isinstance(sent, ToolResultMessage):
        outcome = "error" if sent.is_error else "result"
        yield f"{sent.tool_name} {outcome}", _trimmed(_text(sent.content))
    elif sent:
        text = _text(sent.content)
        yield "user", _trimmed(text) if isinstance(item.message, BashExecution) else text


def _text(content: str | list[Content]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.text if isinstance(block, Text) else "(an image)" for block in content)


def _describe_call(call: ToolCall) -> str:
    arguments = (
        f"{name}={_trimmed(json.dumps(value, ensure_ascii=False, default=str))}"
        for name, value in call.arguments.items()
    )
    return f"{call.name}({', '.join(arguments)})"


def _trimmed(text: str) -> str:
    """Both ends, since a command's verdict comes last."""
    excess = len(text) - MAX_TOOL_CHARACTERS
    if excess <= 0:
        return text
    head = MAX_TOOL_CHARACTERS * 3 // 4
    return f"{text[:head]}\n(... {excess:,} characters left out ...)\n{text[head + excess :]}"

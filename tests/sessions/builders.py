"""Short ways to make messages and session files, and to read a context back."""

import json

from pinfold.core.messages import (
    AssistantMessage,
    Text,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)

TIME = "2026-01-02T03:04:05.678Z"
HEADER = {"type": "session", "version": 3, "id": "abc", "timestamp": TIME, "cwd": "/project"}


def user(text):
    return UserMessage(content=text)


def answer(*blocks, stop=None, tokens=0):
    content = [Text(text=block) if isinstance(block, str) else block for block in blocks]
    has_calls = any(isinstance(block, ToolCall) for block in content)
    return AssistantMessage(
        content=content,
        api="openai-completions",
        provider="scripted",
        model="scripted",
        stop_reason=stop or ("toolUse" if has_calls else "stop"),
        usage=Usage(input=tokens, total_tokens=tokens),
    )


def call(call_id, name="read", **arguments):
    return ToolCall(id=call_id, name=name, arguments=arguments)


def result(call_id, text, name="read", **more):
    return ToolResultMessage(
        tool_call_id=call_id, tool_name=name, content=[Text(text=text)], **more
    )


def add(session, *messages):
    """Append the messages, a string being a prompt, and return their entries' ids."""
    messages = [user(message) if isinstance(message, str) else message for message in messages]
    return [session.append_message(message)["id"] for message in messages]


def texts(session):
    return [text_of(message.content) for message in session.context.messages]


def entry(entry_id, parent, kind="message", **fields):
    """An entry; by default a prompt whose text is its id."""
    if kind == "message":
        fields.setdefault("message", {"role": "user", "content": entry_id, "timestamp": 1})
    return {"type": kind, "id": entry_id, "parentId": parent, "timestamp": TIME, **fields}


def chain(ids):
    return [entry(each, parent) for parent, each in zip([None, *ids], ids, strict=False)]


def line(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def write(path, *entries, header=HEADER):
    path.write_bytes(b"".join(line(each) + b"\n" for each in (header, *entries)))
    return path


def saved(path):
    return [json.loads(each) for each in path.read_bytes().splitlines()]


def assert_calls_are_paired(messages):
    """What every provider demands: an answer's results follow it at once, and no others exist."""
    expected = []
    for message in messages:
        if isinstance(message, ToolResultMessage):
            assert message.tool_call_id == expected.pop(0)
        else:
            assert not expected
            expected = [each.id for each in getattr(message, "tool_calls", ())]
    assert not expected

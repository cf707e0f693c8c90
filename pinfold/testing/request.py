"""A request as the scripted model received it."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any


class ModelRequest:
    """`json` is the body as it was sent. The properties after it read the same for every API."""

    def __init__(self, index: int, path: str, headers: dict[str, str], body: bytes) -> None:
        self.index = index
        """How many requests came before this one."""
        self.path = path
        self.headers = headers
        """With names in lower case."""
        self.body = body

    def __repr__(self) -> str:
        return f"ModelRequest({self.index}, {self.path!r}, {self.body[-300:]!r})"

    @cached_property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def messages(self) -> list[Any]:
        """The conversation, in the API's own form."""
        return list(self.json.get("messages") or self.json.get("input") or self.json["contents"])

    @property
    def system(self) -> str:
        apart = [self.json.get(key) for key in ("system", "instructions", "systemInstruction")]
        inline = [item for item in self.messages if item.get("role") in ("system", "developer")]
        return _text(apart + inline)

    @property
    def prompts(self) -> list[str]:
        """The text of each user message."""
        texts = (_text(item) for item in self.messages if item.get("role") == "user")
        return [text for text in texts if text]

    @property
    def tool_results(self) -> list[str]:
        """The text of each tool result."""
        return [_text(result) for item in self.messages for result in _results(item)]

    @property
    def tool_names(self) -> list[str]:
        return [
            declared["name"]
            for tool in self.json.get("tools", ())
            for declared in tool.get("functionDeclarations") or [tool.get("function", tool)]
        ]


def _results(item: Any) -> Iterator[Any]:
    if item.get("role") == "tool":
        yield item["content"]
    elif item.get("type") == "function_call_output":
        yield item["output"]
    elif isinstance(blocks := item.get("content") or item.get("parts"), list):
        for block in blocks:
            if block.get("type") == "tool_result":
                yield block.get("content")
            elif "functionResponse" in block:
                yield list(block["functionResponse"]["response"].values())


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    if isinstance(value, dict) and value.get("type") != "tool_result":
        return _text(value.get("text") or value.get("content") or value.get("parts"))
    return value if isinstance(value, str) else ""

"""What a scripted model can answer. Replies are values: `think("…") + say("…") + call("ls")`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Finish = Literal["stop", "length", "toolUse"]


class Part(NamedTuple):
    kind: Literal["text", "thinking", "call"]
    text: str
    """For a call, its arguments as JSON."""
    name: str = ""
    """For a call, the tool. For thinking, the signature."""


class Tokens(NamedTuple):
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Reply:
    parts: tuple[Part, ...] = ()
    finish: Finish | None = None
    usage: Tokens | None = None
    piece_size: int | None = None
    pause: float = 0
    breaks: Literal["cut", "stall"] | None = None
    status: int = 200
    error: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    events: tuple[Any, ...] | None = None

    def __add__(self, other: "Reply") -> "Reply":
        """The parts of both, with every modifier that either has."""
        changed = {name: value for name, value in vars(other).items() if value and name != "status"}
        changed["parts"] = self.parts + other.parts
        return replace(self, **changed)

    def ending(self, finish: Finish) -> "Reply":
        """With this finish reason, in place of the one that its parts imply."""
        return replace(self, finish=finish)

    def using(
        self, input: int = 0, output: int = 0, cache_read: int = 0, cache_write: int = 0
    ) -> "Reply":
        """With this usage, in place of one token for every four characters."""
        return replace(self, usage=Tokens(input, output, cache_read, cache_write))

    def in_pieces(self, size: int, pause: float = 0) -> "Reply":
        """Streamed `size` characters at a time, with `pause` seconds after each event."""
        return replace(self, piece_size=size, pause=pause)

    def cut(self) -> "Reply":
        """The content is sent, and then the connection drops with no finish reason."""
        return replace(self, breaks="cut")

    def stalled(self) -> "Reply":
        """The content is sent, and then nothing more until the client gives up."""
        return replace(self, breaks="stall")


def say(text: str) -> Reply:
    return Reply((Part("text", text),))


def think(text: str, signature: str = "c2lnbmVk") -> Reply:
    return Reply((Part("thinking", text, signature),))


def call(tool: str, arguments: Mapping[str, Any] | str | None = None, /, **named: Any) -> Reply:
    """A tool call. A string is sent as the arguments' JSON text, however malformed."""
    text = arguments if isinstance(arguments, str) else json.dumps({**(arguments or {}), **named})
    return Reply((Part("call", text, tool),))


def fail(
    status: int, message: str = "scripted failure", headers: Mapping[str, str] | None = None
) -> Reply:
    """An HTTP error, with the body that the API gives its errors."""
    return Reply(status=status, error=message, headers=headers or {})


def overflow() -> Reply:
    """The error for a request that does not fit the context window, in the API's own words."""
    return Reply(status=400)


def raw(*events: Mapping[str, Any] | str | bytes) -> Reply:
    """Exactly these events: a mapping or a string as a `data:` line, bytes as they are."""
    return Reply(events=events)

"""Builds an assistant message from the pieces of a stream, telling watchers of each step."""

import json
import math
import os
from typing import Any, Literal, cast

from pinfold.core.events import Emit, MessageUpdate
from pinfold.core.messages import (
    AssistantContent,
    AssistantMessage,
    Cost,
    Json,
    Text,
    Thinking,
    ToolCall,
    Usage,
)
from pinfold.core.model import Prices, ProviderError

CUT_CALL = "The answer reached its output limit, so this call may be incomplete. Send less at once."


class OpenCall:
    """A tool call whose arguments are still arriving."""

    def __init__(self, block: ToolCall, index: int) -> None:
        self.block = block
        self.index = index
        self.pieces: list[str] = []

    def is_whole(self) -> bool:
        """Whether the arguments so far are a complete JSON object."""
        if not (self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        return parse_arguments("".join(self.pieces))[1] is None


class AnswerBuilder:
    def __init__(self, message: AssistantMessage, prices: Prices, emit: Emit) -> None:
        self.message = message
        self.open_calls: list[OpenCall] = []
        self.interleaved = False
        """The stream has one text and one line of thought, in any order: neither ends the other."""
        self._prices = prices
        self._emit = emit
        self._open_prose: dict[str, int] = {}
        """The index of the open text block and of the open thinking block."""
        self._call_ids: set[str] = set()
        self._stop: Literal["stop", "length"] | None = None

    def text(self, delta: str = "") -> Text:
        """Add to the open text block, which is started if need be."""
        return cast(Text, self._extend("text", delta))

    def thinking(self, delta: str = "") -> Thinking:
        """Add to the open thinking block, which is started if need be."""
        return cast(Thinking, self._extend("thinking", delta))

    def end_prose(self) -> None:
        for kind, index in self._open_prose.items():
            fields = vars(self.message.content[index])
            fields[kind] = _join_surrogates(fields[kind])
            self._tell(f"{kind}_end", index, content=fields[kind])
        self._open_prose.clear()

    def start_call(self, call_id: str | None, name: str) -> OpenCall:
        """A missing or repeated id is replaced, since results are matched to calls by it."""
        if not self.interleaved:
            self.end_prose()
        if not call_id or call_id in self._call_ids:
            call_id = f"call_{os.urandom(12).hex()}"
        self._call_ids.add(call_id)
        call = OpenCall(ToolCall(id=call_id, name=name), len(self.message.content))
        self.message.content.append(call.block)
        self.open_calls.append(call)
        self._tell("toolcall_start", call.index, id=call_id, toolName=name)
        return call

    def add_arguments(self, call: OpenCall, piece: str | Json | None) -> None:
        """Take a piece of JSON text, or the arguments all at once as an object."""
        if piece:
            call.pieces.append(piece if isinstance(piece, str) else json.dumps(piece))
            self._tell("toolcall_delta", call.index, delta=call.pieces[-1])

    def end_call(self, call: OpenCall) -> None:
        self.open_calls.remove(call)
        block = call.block
        block.arguments, block.malformed = parse_arguments(_join_surrogates("".join(call.pieces)))
        self._tell("toolcall_end", call.index, toolCall=block.to_json())

    def count(
        self,
        *,
        fresh: int,
        output: int,
        cache_read: int = 0,
        cache_write: int = 0,
        reasoning: int | None = None,
        billed: float | None = None,
    ) -> None:
        """Set the usage so far. `billed` is the server's own figure in dollars, if it has one."""
        fresh = max(fresh, 0)
        prompt = fresh + cache_read + cache_write
        passed = [tier for tier in self._prices.tiers or () if prompt > tier.input_tokens_above]
        prices = max(passed, key=lambda tier: tier.input_tokens_above) if passed else self._prices
        parts = {
            "input": fresh * prices.input / 1e6,
            "output": output * prices.output / 1e6,
            "cache_read": cache_read * prices.cache_read / 1e6,
            "cache_write": cache_write * prices.cache_write / 1e6,
        }
        self.message.usage = Usage(
            input=fresh,
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=reasoning,
            total_tokens=prompt + output,
            cost=Cost(**parts, total=billed or sum(parts.values())),
        )

    def stop(self, reason: Literal["stop", "length"], raw: str | None) -> None:
        """The server says that the answer is over."""
        self._stop = reason
        self.message.raw_stop_reason = raw

    @property
    def stopped(self) -> bool:
        return self._stop is not None

    def finish(self) -> None:
        """Complete the message, or raise if the server never said that it was over."""
        if self._stop is None:
            raise ProviderError("The stream ended before the answer did.", "transient")
        self.end_prose()
        for call in list(self.open_calls):
            self.end_call(call)
        if self._stop == "length":
            self.message.stop_reason = "length"
            for block in self.message.tool_calls:
                block.malformed = CUT_CALL
        else:
            self.message.stop_reason = "toolUse" if self._call_ids else "stop"

    def _extend(self, kind: Literal["text", "thinking"], delta: str) -> AssistantContent:
        content = self.message.content
        if kind not in self._open_prose:
            if not self.interleaved:
                self.end_prose()
            self._open_prose[kind] = len(content)
            content.append(Text(text="") if kind == "text" else Thinking(thinking=""))
            self._tell(f"{kind}_start", self._open_prose[kind])
        index = self._open_prose[kind]
        if delta:
            # CPython grows a string in place only while a local variable is its sole owner. A
            # plain `block.text += delta` would copy the whole answer for every token.
            fields = vars(content[index])
            grown, fields[kind] = fields[kind], ""
            grown += delta
            fields[kind] = grown
            self._tell(f"{kind}_delta", index, delta=delta)
        return content[index]

    def _tell(self, kind: str, index: int, **details: Any) -> None:
        self._emit(MessageUpdate(self.message, {"type": kind, "contentIndex": index, **details}))


def _join_surrogates(text: str) -> str:
    """Mend a character whose two UTF-16 halves came in different events."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _finite(number: str) -> float | str:
    """A NaN or an infinity stays text, or it would make every later request invalid JSON."""
    return value if math.isfinite(value := float(number)) else number


# Not strict, because models write raw newlines in strings.
_ARGUMENTS = json.JSONDecoder(strict=False, parse_constant=str, parse_float=_finite)


def parse_arguments(text: str) -> tuple[Json, str | None]:
    """The arguments, and what was wrong with them if they could not be read."""
    try:
        value = _ARGUMENTS.decode(text.strip() or "{}")
        if isinstance(value, str):  # Some servers encode twice.
            value = _ARGUMENTS.decode(value)
    except (ValueError, RecursionError) as error:
        return {}, f"The arguments are not valid JSON ({error}). Send the call again."
    if value is None or isinstance(value, dict):
        return value or {}, None
    return {}, "The arguments must be one JSON object. Send the call again."

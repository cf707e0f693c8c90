"""Tool calls over stdio, as plain JSON-RPC beside the SDK's session.

A script wants JSON, and the SDK's way there and back through typed models costs more than all the
rest of a call. Every other message, and all of HTTP and of newer revisions, is left to the SDK.
"""

import asyncio
import itertools
import json
from collections.abc import Callable
from typing import Any

import pydantic_core

from pinfold.core.messages import Json
from pinfold.harness.mcp.errors import Lost, Refused

_FIRST_ID = 1 << 30
"""Far from the SDK's own ids. Not a string, which some servers cannot take."""


class Shortcut:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._ids = itertools.count(_FIRST_ID)
        self._waiting: dict[int, tuple[asyncio.Future[Json | Lost], Callable[[], None]]] = {}

    async def call(self, tool: str, arguments: Json, on_progress: Callable[[], None]) -> Json:
        number, reply = next(self._ids), asyncio.get_running_loop().create_future()
        params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": number}}
        self._send(id=number, method="tools/call", params=params)
        self._waiting[number] = reply, on_progress
        try:
            return _result(await reply)
        except asyncio.CancelledError:
            self._send(method="notifications/cancelled", params={"requestId": number})
            raise
        finally:
            del self._waiting[number]

    def takes(self, message: object) -> bool:
        """Deal with a message from the server, if it is about one of these calls."""
        match message:
            case {"method": "notifications/progress", "params": {"progressToken": int(number)}}:
                if waiting := self._waiting.get(number):
                    waiting[1]()
                return number >= _FIRST_ID
            case {"id": int(number), **reply} if "method" not in reply:
                if (waiting := self._waiting.get(number)) and not waiting[0].done():
                    waiting[0].set_result(reply)  # type: ignore[arg-type]
                return number >= _FIRST_ID
        return False

    def fail(self, reason: Lost) -> None:
        for reply, _ in self._waiting.values():
            if not reply.done():
                reply.set_result(reason)

    def _send(self, **message: Any) -> None:
        self._write(_encoded({"jsonrpc": "2.0", **message}) + b"\n")


# On long strings Pydantic is two to five times as fast as `json`, but it refuses lone surrogates
# and deep nesting, which are JSON all the same.
def _encoded(message: Json) -> bytes:
    try:
        return pydantic_core.to_json(message)
    except pydantic_core.PydanticSerializationError:
        return json.dumps(message).encode()


def decoded(line: bytes) -> Any:
    """Raises `ValueError` or `RecursionError` if the line is not JSON."""
    try:
        return pydantic_core.from_json(line)
    except ValueError:
        return json.loads(line.decode(errors="replace"))


def _result(reply: Json | Lost) -> Json:
    match reply:
        case Lost():
            raise Lost(*reply.args)
        case {"error": {"message": str(message)}}:
            raise Refused(message)
        case {"result": dict(result)}:
            result.pop("_meta", None)
            blocks = result.setdefault("content", [])
            if isinstance(blocks, list) and all(isinstance(block, dict) for block in blocks):
                return result
    raise Refused("Its answer is not valid MCP.")

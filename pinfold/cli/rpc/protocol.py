"""What a command is: how its line is read, its fields checked, and its response written."""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, create_model
from pydantic.alias_generators import to_camel

from pinfold import jsonfile
from pinfold.cli.rpc.channel import MAX_LINE_BYTES
from pinfold.core.messages import Json
from pinfold.core.session.lines import encode
from pinfold.errors import SetupError


class Refusal(Exception):
    """The command was not carried out. The message says why."""


class Encoded(NamedTuple):
    """A response's `data`, already as JSON."""

    text: str


class Later(NamedTuple):
    """The rest of a command that takes long. The next commands do not wait for it."""

    data: Awaitable["Data"]


Data = Json | Encoded | Later | None
"""What a command gives. With None, its response has no `data`."""
Handler = Callable[..., Awaitable[Data]]
"""Takes the agent, and then the command's fields under their snake_case names."""
NULL = Encoded("null")


def parse(line: bytes) -> Json:
    """The object on a line, or a `Refusal`."""
    if len(line) > MAX_LINE_BYTES:
        raise Refusal(f"The line is over {MAX_LINE_BYTES >> 20} MiB. Put the content in a file.")
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except RecursionError:
        raise Refusal("The line is nested too deeply.") from None
    except ValueError as error:
        raise Refusal(f"The line is not JSON in UTF-8: {error}.") from None
    if not isinstance(record, dict):
        raise Refusal('A command is an object, such as {"type": "get_state"}.')
    if isinstance(record.get("id"), dict | list):
        raise Refusal('A command\'s "id" is a string or a number.')
    return record


def arguments_for(handler: Handler, command: Json) -> Json:
    """The fields that the handler takes, checked against its signature. Others are ignored."""
    try:
        return dict(jsonfile.validate(_fields_of(handler), command, f"Invalid {command['type']}"))
    except SetupError as error:
        raise Refusal(f"{error}.") from None


def success(command: Json, data: Json | Encoded | None) -> bytes:
    record = _response(command) | {"success": True}
    if isinstance(data, Encoded):
        return b'%s,"data":%s}\n' % (encode(record).removesuffix(b"}\n"), data.text.encode())
    return encode(record if data is None else record | {"data": data})


def failure(command: Json, message: str) -> bytes:
    return encode(_response(command) | {"success": False, "error": message})


def _response(command: Json) -> Json:
    name = command.get("type")
    record = {"type": "response", "command": name if isinstance(name, str) else "parse"}
    return {"id": command["id"], **record} if "id" in command else record


@cache
def _fields_of(handler: Handler) -> type[BaseModel]:
    _, *parameters = inspect.signature(handler).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model("Fields", __config__=ConfigDict(alias_generator=to_camel), **fields)

"""Turns a conversation, whoever wrote it, into a request body that one model accepts."""

from collections.abc import Sequence
from typing import Any

from pinfold.core.messages import (
    AssistantContent,
    AssistantMessage,
    Content,
    Image,
    Json,
    ModelMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from pinfold.core.model import Model
from pinfold.core.providers.api import Api, to_json_text

# The newest exchange can still grow. It and the one before carry cache marks: the first to write
# the cache, the second to find the last request's entry however many blocks have come since.
OPEN_EXCHANGES = 2
NO_IMAGES = "(an image is left out here: this model reads text only)"
NO_RESULT = "The call was interrupted and has no result."


class BodyEncoder:
    """Keeps the bytes of the conversation so far, so that a turn encodes only what is new."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._settled: list[ModelMessage] = []
        self._encoded = bytearray()
        self._last_item: Json | None = None
        self._stale_until = -1

    def drop_signatures(self, messages: Sequence[ModelMessage]) -> None:
        """From now on, send these messages as if another model had written them."""
        answers = (message for message in messages if isinstance(message, AssistantMessage))
        self._stale_until = max((answer.timestamp for answer in answers), default=-1)
        self._model = None

    def encode(self, api: Api) -> bytes:
        messages = api.request.messages
        exchanges = _exchanges(messages[len(self._settled) :])
        if not self._continues(api, exchanges):
            self._model, self._last_item = api.model, None
            self._settled, self._encoded = [], bytearray()
            exchanges = _exchanges(messages)
        newest: list[Json] = []
        before = self._last_item
        for position, exchange in enumerate(exchanges):
            items = _items(api, exchange, stale=exchange[0].timestamp <= self._stale_until)
            if before and items:
                items = api.bridge(before, items[0]) + items
            before = items[-1] if items else before
            if position < len(exchanges) - OPEN_EXCHANGES:
                self._encoded += _elements(items)
                self._settled += exchange
                self._last_item = before
            elif items:
                api.mark_for_cache(items[-1])
                newest += items

        head = b'%s,"%s":[' % (_encode(api.body())[:-1], api.history_field.encode())
        lists: list[bytes | bytearray] = [
            _elements(api.opening()),
            self._encoded,
            _elements(newest),
        ]
        first, *rest = [part for part in lists if part] or [b""]
        return b"".join([head, memoryview(first)[1:], *rest, b"]}"])

    def _continues(self, api: Api, later: list[list[ModelMessage]]) -> bool:
        """Whether the request is what has been kept, and then `later` as whole exchanges."""
        return (
            api.model == self._model
            and len(later) >= OPEN_EXCHANGES
            and not isinstance(later[0][0], ToolResultMessage)
            # Lists compare their items by identity first, so this costs nanoseconds a message.
            and api.request.messages[: len(self._settled)] == self._settled
        )


def _encode(value: Any) -> bytes:
    # Servers refuse a lone surrogate even when it is escaped, so it goes as "?".
    return to_json_text(value).encode(errors="replace")


def _elements(items: list[Json]) -> bytes:
    """The items as JSON, each with a comma before it."""
    return b"," + _encode(items)[1:-1] if items else b""


def _exchanges(messages: Sequence[ModelMessage]) -> list[list[ModelMessage]]:
    """Group each message with the tool results that follow it."""
    exchanges: list[list[ModelMessage]] = []
    for message in messages:
        if isinstance(message, ToolResultMessage) and exchanges:
            exchanges[-1].append(message)
        else:
            exchanges.append([message])
    return exchanges


def _items(api: Api, exchange: list[ModelMessage], *, stale: bool) -> list[Json]:
    """One exchange on the wire. Servers insist that calls and results pair up, so here they do."""
    first = exchange[0]
    results = [message for message in exchange if isinstance(message, ToolResultMessage)]
    items: list[Json] = []
    if isinstance(first, UserMessage):
        content = [Text(text=first.content)] if isinstance(first.content, str) else first.content
        if readable := _readable(api.model, content):
            items += api.user(readable)
    elif isinstance(first, AssistantMessage) and first.stop_reason not in ("error", "aborted"):
        sent = _portable(api, first, stale)
        paired = [
            _take_result(api.model, results, call.id, sent_call)
            for call, sent_call in zip(first.tool_calls, sent.tool_calls, strict=True)
        ]
        if any(not isinstance(block, Thinking) for block in sent.content):
            items += api.assistant(sent)
        if paired:
            items += api.results(paired)
    for stray in results:
        heading = Text(text=f"Result of an earlier {stray.tool_name} call:")
        items += api.user(_readable(api.model, [heading, *stray.content]))
    return items


def _take_result(
    model: Model, results: list[ToolResultMessage], call_id: str, sent: ToolCall
) -> ToolResultMessage:
    """Remove the result of `call_id` from `results`, and fit it to the call as it is sent."""
    content: list[Content] | None = None
    is_error = True
    for index, result in enumerate(results):
        if result.tool_call_id == call_id:
            del results[index]
            content, is_error = _readable(model, result.content), result.is_error
            if call_id == sent.id and content == result.content:
                return result
            break
    return ToolResultMessage(
        tool_call_id=sent.id,
        tool_name=sent.name,
        content=[Text(text=NO_RESULT)] if content is None else content,
        is_error=is_error,
    )


def _readable(model: Model, content: Sequence[Content]) -> list[Content]:
    sees = "image" in model.input
    return [
        Text(text=NO_IMAGES) if isinstance(block, Image) and not sees else block
        for block in content
        if not _is_blank(block)
    ]


def _portable(api: Api, message: AssistantMessage, stale: bool) -> AssistantMessage:
    """Signatures and ids mean something only to the model that made them; others get plain text."""
    model = api.model
    blocks = [block for block in message.content if not _is_blank(block)]
    author = message.provider, message.api, message.model
    if stale or author != (model.provider, model.api, model.id):
        plain = (_unsigned(api, block) for block in blocks)
        blocks = [block for block in plain if not _is_blank(block)]
    return message if blocks == message.content else message.model_copy(update={"content": blocks})


def _unsigned(api: Api, block: AssistantContent) -> AssistantContent:
    if isinstance(block, ToolCall):
        return ToolCall(id=api.call_id(block.id), name=block.name, arguments=block.arguments)
    if isinstance(block, Thinking):
        return Text(text="" if block.redacted else block.thinking)
    return Text(text=block.text)


def _is_blank(block: Content | AssistantContent) -> bool:
    return isinstance(block, Text) and not block.text.strip()

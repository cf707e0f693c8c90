"""Getting a summary out of a model, however long the record is."""

from collections.abc import Awaitable, Callable

from pinfold.core.compaction import prompts
from pinfold.core.compaction.errors import CompactionError
from pinfold.core.compaction.transcript import PART_START
from pinfold.core.messages import AssistantMessage, Usage, UserMessage, text_of
from pinfold.core.model import Model, ProviderError, Request
from pinfold.core.session.tokens import CHARACTERS_PER_TOKEN, add_usage, text_tokens

Ask = Callable[[Request], Awaitable[AssistantMessage]]
"""Gets a whole answer or raises `ProviderError`. Retries are its business."""

_SMALLEST_PIECE = 256
"""In tokens."""


class Summariser:
    def __init__(self, model: Model, ask: Ask, focus: str | None = None) -> None:
        self.usage = Usage()
        """Of all requests so far."""
        self._model = model
        self._ask = ask
        self._focus = focus
        self._answer_tokens = min(model.max_tokens, model.context_window // 4)
        # A quarter is held back, since code has more tokens than its length suggests.
        self._request_tokens = (model.context_window - self._answer_tokens) * 3 // 4

    async def summarise(self, task: str, record: str, earlier: str = "") -> str:
        """Fold `record` into the `earlier` summary, one piece that fits the window at a time."""
        if text_tokens(earlier) > self._request_tokens // 2:
            # A model with a larger window wrote it.
            record, earlier = f"[summary of earlier work] {earlier}\n\n{record}", ""
        summary, start = earlier, 0
        while start < len(record):
            frame = prompts.SYSTEM + prompts.request_text(task, "", summary, self._focus)
            room = max(self._request_tokens - text_tokens(frame), _SMALLEST_PIECE)
            piece = _piece(record, start, room)
            try:
                summary = await self._request(
                    prompts.request_text(task, piece.strip(), summary, self._focus)
                )
                start += len(piece)
            except ProviderError as error:
                if error.kind != "overflow" or text_tokens(piece) <= _SMALLEST_PIECE:
                    raise _failure(f"the request failed ({error})") from error
                # The window is smaller than we were told, or the text is denser.
                self._request_tokens = text_tokens(frame) + text_tokens(piece) // 2
        return summary

    async def _request(self, text: str) -> str:
        messages = [UserMessage(content=text)]
        answer = await self._ask(
            Request(self._model, prompts.SYSTEM, messages, max_tokens=self._answer_tokens)
        )
        add_usage(self.usage, answer.usage)
        if answer.tool_calls or answer.stop_reason == "toolUse":
            raise _failure("the model called a tool")
        if answer.stop_reason == "length":
            raise _failure("the model was cut short by its output limit")
        if answer.stop_reason != "stop":
            raise _failure(f"the request failed ({answer.error_message or answer.stop_reason})")
        if not (summary := text_of(answer.content).strip()):
            raise _failure("the model's answer was empty")
        return summary


def _failure(reason: str) -> CompactionError:
    return CompactionError(
        f"Got no summary: {reason}. The history is unchanged. Try again, or with another model."
    )


def _piece(record: str, start: int, tokens: int) -> str:
    """The next stretch of at most `tokens`, ending between two messages if it can."""
    piece = record[start : start + tokens * CHARACTERS_PER_TOKEN]
    while (size := text_tokens(piece)) > tokens:
        piece = piece[: len(piece) * tokens // size]
    boundary = piece.rfind(PART_START, len(piece) // 2)
    return piece[:boundary] if boundary > 0 and start + len(piece) < len(record) else piece

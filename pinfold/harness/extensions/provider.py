"""Makes a provider of an extension's async generator."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from pinfold.core.events import Emit
from pinfold.core.messages import AssistantMessage, Thinking, ToolCall, Usage
from pinfold.core.model import ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.harness.extensions.failures import Failure, blamed_on
from pinfold.harness.extensions.sources import Source

Piece = str | Thinking | ToolCall | Usage
Stream = Callable[[Request], AsyncGenerator[Piece, None]]
"""Yields the answer piece by piece. It raises `ProviderError` to be retried or to fail plainly."""


class StreamProvider:
    def __init__(self, stream: Stream, source: Source) -> None:
        self._stream, self._source = stream, source

    async def respond(self, request: Request, answer: AssistantMessage, emit: Emit) -> None:
        builder = AnswerBuilder(answer, request.model.cost, emit)
        try:
            with blamed_on(self._source, f"the provider {request.model.provider}"):
                async with aclosing(self._stream(request)) as pieces:
                    async for piece in pieces:
                        _add(builder, piece)
        except Failure as failure:
            cause = failure.__cause__
            raise (
                cause if isinstance(cause, ProviderError) else ProviderError(str(failure))
            ) from None
        builder.stop("stop", None)
        builder.finish()


def _add(builder: AnswerBuilder, piece: Piece) -> None:
    match piece:
        case str():
            builder.text(piece)
        case Thinking():
            builder.thinking(piece.thinking)
        case ToolCall():
            call = builder.start_call(piece.id, piece.name)
            builder.add_arguments(call, piece.arguments)
            builder.end_call(call)
        case Usage():
            builder.count(
                fresh=piece.input,
                output=piece.output,
                cache_read=piece.cache_read,
                cache_write=piece.cache_write,
                billed=piece.cost.total,
            )
        case _:
            raise TypeError(f"It yielded {piece!r}, not a str, Thinking, ToolCall or Usage.")

"""The seam between the loop and a model's server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from pinfold.core.events import Emit
from pinfold.core.messages import AssistantMessage, Json, ModelMessage, Record, ToolSpec

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


class Prices(Record):
    """In dollars per million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0


class Model(Record):
    """A model as `models.json` describes it. It holds no secret, so it may be shown."""

    id: str
    name: str = ""
    provider: str
    api: str
    base_url: str
    reasoning: bool = False
    input: list[str] = Field(default_factory=lambda: ["text"])
    context_window: int = 128_000
    max_tokens: int = 16_384
    cost: Prices = Field(default_factory=Prices)
    thinking_level_map: dict[str, str | None] | None = None
    sampling_params: Json | None = None
    compat: Json | None = None


@dataclass(slots=True, eq=False)
class Request:
    model: Model
    system: str
    messages: Sequence[ModelMessage]
    """Never changed once sent, so a provider may keep each message's encoding between turns."""
    tools: Sequence[ToolSpec] = ()
    thinking: ThinkingLevel = "off"
    max_tokens: int | None = None
    session_id: str | None = None
    """Lets a server route a conversation to its cache."""


class ProviderError(Exception):
    """A request that got no whole answer. `kind` says what may help: a retry, or less context."""

    def __init__(
        self,
        message: str,
        kind: Literal["transient", "overflow", "fatal"] = "fatal",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Provider(Protocol):
    async def respond(self, request: Request, answer: AssistantMessage, emit: Emit) -> None:
        """Stream the model's reply into the empty `answer`, emitting a `MessageUpdate` a step.

        On return, `answer` has its content, usage, cost and a stop reason of `stop`, `length`
        or `toolUse`. Anything less raises `ProviderError`; then, and after a cancellation,
        `answer` holds what had arrived.
        """

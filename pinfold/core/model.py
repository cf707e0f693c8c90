"""The seam between the loop and a model's server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, get_args

from pydantic import Field

from pinfold.core.events import Emit
from pinfold.core.messages import AssistantMessage, Json, ModelMessage, Record, ToolSpec

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
THINKING_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)
# A NaN or a negative price would keep a run under any cost limit.
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Prices(Record):
    """In dollars per million tokens."""

    input: Price = 0
    output: Price = 0
    cache_read: Price = 0
    cache_write: Price = 0
    tiers: list["PriceTier"] | None = None


class PriceTier(Prices):
    """The prices of a whole request whose input, cached or not, is past a size."""

    input_tokens_above: int


class Model(Record):
    """A model as `models.json` describes it. It holds no secret, so it may be shown."""

    id: str
    name: str = ""
    provider: str
    api: str
    base_url: str
    reasoning: bool = False
    input: list[str] = Field(default_factory=lambda: ["text"])
    context_window: int = Field(default=128_000, gt=0)
    max_tokens: int = Field(default=16_384, gt=0)
    cost: Prices = Field(default_factory=Prices)
    thinking_level_map: dict[str, str | None] | None = None
    sampling_params: Json | None = None
    sampling_params_by_thinking_level: dict[str, Json] | None = None
    compat: Json | None = None

    @property
    def ref(self) -> str:
        """`provider/id`, as `--model` takes it."""
        return f"{self.provider}/{self.id}"

    @property
    def thinking_levels(self) -> list[ThinkingLevel]:
        """The levels on offer. The map hides one with null; the top two it must name."""
        if not self.reasoning:
            return ["off"]
        offered = {"xhigh": None, "max": None} | (self.thinking_level_map or {})
        return [level for level in THINKING_LEVELS if offered.get(level, level)] or ["off"]

    def nearest_thinking(self, wanted: ThinkingLevel) -> ThinkingLevel:
        """`wanted` if it is on offer, else the next level up, else the highest."""
        offered = self.thinking_levels
        upward = THINKING_LEVELS[THINKING_LEVELS.index(wanted) :]
        return next((level for level in upward if level in offered), offered[-1])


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

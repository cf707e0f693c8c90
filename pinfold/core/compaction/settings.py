"""When to compact and how much to keep: the `compaction` key of settings.json."""

from typing import Annotated

from pydantic import Field

from pinfold.core.messages import Record
from pinfold.core.model import Model

RESERVE_TOKENS = 16_384
KEEP_RECENT_TOKENS = 20_000

_Tokens = Annotated[int, Field(ge=0, strict=True)]


class Budgets(Record):
    reserve_tokens: _Tokens | None = None
    keep_recent_tokens: _Tokens | None = None


class CompactionSettings(Budgets):
    """The defaults shrink to fit a small window; a value that the user set is taken as it is."""

    enabled: bool = True
    model_overrides: dict[str, Budgets] = Field(default_factory=dict)
    """By `provider/id`."""

    def is_due(self, context_tokens: int, model: Model) -> bool:
        return self.enabled and context_tokens > self.threshold(model)

    def threshold(self, model: Model) -> int:
        """The most tokens that the context may have before it is compacted."""
        default = min(RESERVE_TOKENS, model.context_window // 2)
        reserves = (budgets.reserve_tokens for budgets in self._for(model))
        return model.context_window - next((n for n in reserves if n is not None), default)

    def tokens_to_keep(self, model: Model) -> int:
        default = min(KEEP_RECENT_TOKENS, model.context_window // 4)
        kept = (budgets.keep_recent_tokens for budgets in self._for(model))
        return next((n for n in kept if n is not None), default)

    def _for(self, model: Model) -> tuple[Budgets, Budgets]:
        return self.model_overrides.get(f"{model.provider}/{model.id}", self), self

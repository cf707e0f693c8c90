"""Where to cut a context: what is summarised, and what stays word for word."""

from typing import NamedTuple

from pinfold.core.compaction.errors import NothingToCompact
from pinfold.core.compaction.settings import CompactionSettings
from pinfold.core.messages import AssistantMessage, ToolResultMessage, UserMessage
from pinfold.core.model import Model
from pinfold.core.session import CompactionSummary, Context, Item


class Plan(NamedTuple):
    previous: Item | None
    """The last compaction's summary."""
    history: list[Item]
    turn_start: list[Item]
    """If the cut falls inside a turn, the request that began it and the work up to the cut."""
    kept: list[Item]


def plan_compaction(context: Context, model: Model, settings: CompactionSettings) -> Plan:
    """Raises `NothingToCompact` if the cut would leave everything."""
    items = [item for item in context.items if item.sent]
    previous = items.pop(0) if items and isinstance(items[0].message, CompactionSummary) else None
    keep = settings.tokens_to_keep(model)
    plenty = keep + model.context_window // 8
    room = max(settings.threshold(model), model.context_window // 2)
    cut = _cut(items, keep, plenty, room)
    if cut == 0:
        state = "Already compacted" if previous else "Nothing to compact"
        raise NothingToCompact(
            f"{state}: no message is older than the latest {keep:,} tokens, which are always kept "
            "(compaction.keepRecentTokens)."
        )
    split = cut
    if cut == len(items) or not isinstance(items[cut].sent, UserMessage):
        requests = (at for at in reversed(range(cut)) if isinstance(items[at].sent, UserMessage))
        split = next(requests, cut)
    return Plan(previous, items[:split], items[split:cut], items[cut:])


def _cut(items: list[Item], keep: int, plenty: int, room: int) -> int:
    """The position of the first item to keep. It never parts a call from its result.

    It keeps `keep` tokens, or fewer if one more message would make them more than `plenty`.
    The last step is kept even so, as long as there is `room` for it.
    """
    cut = len(items)
    tokens = 0
    awaits_call = False
    for at in reversed(range(len(items))):
        if tokens >= keep and cut < len(items):
            return cut
        sent = items[at].sent
        tokens += items[at].tokens
        # A prompt that has no answer yet is kept at any size: a summary of it is not the prompt.
        is_open_prompt = at == len(items) - 1 and isinstance(sent, UserMessage)
        if tokens > (room if cut == len(items) else min(plenty, room)) and not is_open_prompt:
            return cut
        if isinstance(sent, ToolResultMessage | AssistantMessage):
            awaits_call = isinstance(sent, ToolResultMessage)
        if not awaits_call:
            cut = at
    return 0

"""What the model sees of a branch: built from the tree once, then kept up entry by entry."""

from collections.abc import Iterator
from typing import NamedTuple

from pinfold.core.messages import (
    AssistantMessage,
    Json,
    ModelMessage,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from pinfold.core.session.messages import (
    CompactionSummary,
    Message,
    SystemMessage,
    for_model,
    message_of,
    parse_message,
)
from pinfold.core.session.prompt import PromptState
from pinfold.core.session.tokens import estimate_tokens, reported_tokens, text_tokens
from pinfold.core.session.tree import ROOT, Tree

INTERRUPTED = (
    "This call was interrupted and left no result. It may have run in part or in full, "
    "so check before you repeat it."
)


class Item(NamedTuple):
    """A message of the context."""

    entry_id: str
    message: Message
    sent: ModelMessage | None
    """What the model gets for it."""
    tokens: int

    @classmethod
    def of(cls, entry_id: str, message: Message) -> "Item":
        sent = for_model(message)
        return cls(entry_id, message, sent, estimate_tokens(sent) if sent else 0)


def interrupted_result(call: ToolCall) -> ToolResultMessage:
    return ToolResultMessage(
        tool_call_id=call.id, tool_name=call.name, content=[Text(text=INTERRUPTED)], is_error=True
    )


class Context:
    def __init__(self) -> None:
        self.items: list[Item] = []
        """Every message since the last compaction, in any role, with edits applied."""
        self.messages: list[ModelMessage] = []
        """The next request's messages. Every call has a result, and every result a call."""
        self.prompt = PromptState()
        self.edited: set[str] = set()
        """The entries that a `context_edit` changes."""
        self.is_measured = False
        """Whether `tokens` rests on a server's count, as it does not just after a compaction."""
        self._tokens = 0
        self._prompt_tokens = 0
        self._open_calls: dict[str, list[tuple[int, ToolCall]]] = {}
        """By id, the last answer's calls that have a stand-in result, and where that is."""
        self._failed_calls: set[str] = set()

    @property
    def tokens(self) -> int:
        """The size of the next request: the last reported one, plus an estimate of what is new."""
        return self._tokens if self.is_measured else self._tokens + self._prompt_tokens

    @property
    def unanswered_calls(self) -> list[ToolCall]:
        """The calls without a result at the very end, as a kill in mid-call leaves them."""
        if not self.messages or not isinstance(self.messages[-1], ToolResultMessage):
            return []
        return [call for _, call in sorted(c for cs in self._open_calls.values() for c in cs)]

    def add(self, item: Item, *, usage_is_current: bool = True) -> None:
        self.items.append(item)
        self._tokens += item.tokens
        message, sent = item.message, item.sent
        if isinstance(sent, ToolResultMessage):
            self._add_result(sent)
        elif isinstance(sent, AssistantMessage):
            self._add_answer(sent)
            if usage_is_current and (reported := reported_tokens(sent.usage)):
                self._tokens, self.is_measured = reported, True
        elif sent:
            self.messages.append(sent)
        elif isinstance(message, AssistantMessage):
            self._failed_calls = {call.id for call in message.tool_calls}
        elif isinstance(message, SystemMessage):
            self.prompt.apply(message)
            self._prompt_tokens = text_tokens(f"{self.prompt.text}{self.prompt.tools or ''}")

    def _add_answer(self, answer: AssistantMessage) -> None:
        self.messages.append(answer)
        self._open_calls = {}
        for call in answer.tool_calls:
            self._open_calls.setdefault(call.id, []).append((len(self.messages), call))
            self.messages.append(interrupted_result(call))

    def _add_result(self, result: ToolResultMessage) -> None:
        if waiting := self._open_calls.get(result.tool_call_id):
            position, _ = waiting.pop(0)
            self.messages[position] = result
        elif result.tool_call_id not in self._failed_calls:
            # Servers refuse a result without its call, yet what it says is still worth knowing.
            lead = Text(text=f"The result of an earlier call of {result.tool_name}:")
            told = UserMessage(content=[lead, *result.content], timestamp=result.timestamp)
            self.messages.append(told)


def build_context(tree: Tree, leaf: int, previous: Context | None = None) -> Context:
    """The context at `leaf`. Messages that `previous` holds unedited stay the same objects."""
    compaction, kept, recent = _select(tree, leaf)
    edits = {
        number: edit
        for number in kept + recent
        if tree.types[number] == "context_edit" and "replacement" in (edit := tree.entry(number))
    }
    replacements = {str(edit.get("targetId")): edit["replacement"] for edit in edits.values()}
    known = {
        item.entry_id: item
        for item in (previous.items if previous else ())
        if previous and item.entry_id not in previous.edited
    }

    def item_at(number: int) -> Item | None:
        entry_id = str(tree.id_of(number))
        item = known.get(entry_id)
        if item is None or isinstance(item.message, SystemMessage):
            item = read_item(tree, number)
        if item and entry_id in replacements:
            return _replaced(item, replacements[entry_id])
        return item

    context = Context()
    context.edited = set(replacements)
    if compaction != ROOT:
        for item in (_checkpoint(tree, compaction), item_at(compaction)):
            if item:
                context.add(item)
    for item in map(item_at, kept):
        if item and not isinstance(item.message, SystemMessage | CompactionSummary):
            context.add(item, usage_is_current=False)
    last_edit = max(edits, default=ROOT)
    for number in recent:
        if item := item_at(number):
            context.add(item, usage_is_current=number > last_edit)
    return context


def read_item(tree: Tree, number: int) -> Item | None:
    """The entry's message; None if it has none, or a broken one, which is reported."""
    entry = tree.entry(number)
    try:
        message = message_of(entry)
    except ValueError:
        tree.report(f"the message in entry {entry['id']} is malformed and was skipped")
        return None
    return Item.of(entry["id"], message) if message else None


def _select(tree: Tree, leaf: int) -> tuple[int, list[int], list[int]]:
    """The newest sound compaction, the entries that it keeps, and those after it."""
    recent: list[int] = []
    ancestry = tree.ancestry(leaf)
    for number in ancestry:
        if tree.types[number] == "compaction" and read_item(tree, number):
            return number, _kept(tree, tree.entry(number), ancestry), recent[::-1]
        recent.append(number)
    return ROOT, [], recent[::-1]


def _kept(tree: Tree, compaction: Json, ancestry: Iterator[int]) -> list[int]:
    first_id = str(compaction.get("firstKeptEntryId"))
    if first_id == compaction["id"]:
        return []
    first = tree.number_of(first_id) if first_id in tree else None
    kept: list[int] = []
    for number in ancestry:
        kept.append(number)
        # An id that is nowhere went with a run of damaged lines, so start at that gap.
        if number == first or (first is None and tree.is_lost(number)):
            return kept[::-1]
    # Too much context is mended by the next compaction; too little would go unnoticed.
    tree.report(f"compaction {compaction['id']} keeps from an entry that is not on its branch")
    since = next((at for at, n in enumerate(kept) if tree.types[n] == "compaction"), len(kept))
    return kept[:since][::-1]


def _checkpoint(tree: Tree, compaction: int) -> Item | None:
    entry = tree.entry(compaction)
    try:
        message = parse_message(entry.get("systemMessage"))
    except ValueError:
        return None
    return Item.of(entry["id"], message) if isinstance(message, SystemMessage) else None


def _replaced(item: Item, replacement: object) -> Item | None:
    if replacement is None:
        return None
    if isinstance(item.message, SystemMessage) or not hasattr(item.message, "content"):
        return item
    content = replacement.get("content") if isinstance(replacement, dict) else replacement
    message = parse_message(item.message.to_json() | {"content": content})
    return Item.of(item.entry_id, message or item.message)

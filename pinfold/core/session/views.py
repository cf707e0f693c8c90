"""A session seen whole: its tree, its totals, and the places to go back to."""

from collections.abc import Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary

from pinfold.core.messages import Json, Usage, UserMessage, text_of
from pinfold.core.session.context import read_item
from pinfold.core.session.lines import encode
from pinfold.core.session.messages import CustomMessage
from pinfold.core.session.session import Session
from pinfold.core.session.tokens import add_usage
from pinfold.core.session.tree import ROOT


def walk_tree(session: Session) -> Iterator[tuple[int, Json]]:
    """Each entry with its depth: a parent before its children, older children first."""
    children = session.tree.children()
    stack = [(0, number) for number in reversed(children.get(ROOT, ()))]
    while stack:
        depth, number = stack.pop()
        yield depth, session.tree.entry(number)
        stack.extend((depth + 1, child) for child in reversed(children.get(number, ())))


def tree_json(session: Session) -> str:
    """The roots as `{entry, label?, labelTimestamp?, children}`, in text on one line.

    It is text because a tree is as deep as its conversation is long, too deep for `json.dumps`.
    """
    labels = session.labels
    parts = ["["]
    open_nodes = 0
    for depth, entry in walk_tree(session):
        if open_nodes > depth:
            parts.append("]}" * (open_nodes - depth) + ",")
        node = {"entry": entry}
        if label := labels.get(entry["id"]):
            node |= {"label": label["label"], "labelTimestamp": label.get("timestamp", "")}
        parts.append(encode(node).decode().removesuffix("}\n") + ',"children":[')
        open_nodes = depth + 1
    return "".join(parts) + "]}" * open_nodes + "]"


def user_messages(session: Session) -> list[tuple[str, str]]:
    """The entry id and text of each prompt on any branch: the places to fork from."""
    tree = session.tree
    items = (read_item(tree, n) for n, kind in enumerate(tree.types) if kind == "message")
    return [
        (item.entry_id, text)
        for item in items
        if item and isinstance(item.message, UserMessage)
        if (text := text_of(item.message.content))
    ]


def rewind_point(session: Session, entry_id: str) -> tuple[str | None, str | None]:
    """Where to branch or fork when the user picks an entry, and the text to offer for editing.

    Picking a prompt means asking it differently, so that goes to just before it.
    """
    tree = session.tree
    number = tree.number_of(entry_id)
    item = read_item(tree, number)
    if item and isinstance(item.message, UserMessage | CustomMessage):
        return tree.id_of(tree.parents[number]), text_of(item.message.content)
    return entry_id, None


class Totals:
    """Counts over all branches, compacted history included."""

    def __init__(self) -> None:
        self.user_messages = 0
        self.assistant_messages = 0
        self.tool_calls = 0
        self.tool_results = 0
        self.total_messages = 0
        self.usage = Usage()
        self.entries = 0
        """How many have been counted."""

    def to_json(self) -> Json:
        usage = self.usage
        tokens = {"input": usage.input, "output": usage.output}
        tokens |= {"cacheRead": usage.cache_read, "cacheWrite": usage.cache_write}
        return {
            "userMessages": self.user_messages,
            "assistantMessages": self.assistant_messages,
            "toolCalls": self.tool_calls,
            "toolResults": self.tool_results,
            "totalMessages": self.total_messages,
            "tokens": tokens | {"total": sum(tokens.values())},
            "cost": usage.cost.total,
        }

    def _count(self, entry: Json) -> None:
        self.entries += 1
        message = entry.get("message")
        usage = None
        if entry["type"] in ("usage", "compaction", "branch_summary"):
            usage = entry.get("usage")
        elif entry["type"] == "message" and isinstance(message, dict):
            role, content, usage = message.get("role"), message.get("content"), message.get("usage")
            self.total_messages += 1
            self.user_messages += role == "user"
            self.tool_results += role == "toolResult"
            self.assistant_messages += role == "assistant"
            for block in content if isinstance(content, list) else ():
                self.tool_calls += isinstance(block, dict) and block.get("type") == "toolCall"
        if usage:
            with suppress(ValueError):
                add_usage(self.usage, Usage.model_validate(usage))


_totals: WeakKeyDictionary[Session, Totals] = WeakKeyDictionary()


def totals(session: Session, at_most: int | None = None) -> Totals:
    """The session's totals. The first call reads every entry; later ones, only the new.

    With `at_most`, a call reads no more than that many, and so may fall short.
    """
    counted = _totals.setdefault(session, Totals())
    for number in range(counted.entries, len(session.tree))[:at_most]:
        counted._count(session.tree.entry(number))
    return counted

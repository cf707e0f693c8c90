"""The page: a heading, every branch of the conversation, and an outline to move between them."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pinfold.core.messages import (
    AssistantMessage,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from pinfold.core.session import BranchSummary, CompactionSummary, Message, Session, totals
from pinfold.core.session.context import read_item
from pinfold.core.session.tree import ROOT
from pinfold.harness.export.entries import show_call, show_message, show_other
from pinfold.harness.export.markup import escape, shortened

_MAX_INDENT = 4


class _Stretch(NamedTuple):
    """A run of entries with no fork in it. It goes by the number of its first."""

    numbers: list[int]
    parent: int
    """The stretch that it follows."""
    siblings: list[int]
    """All that follow that one, itself too."""
    depth: int


def page(session: Session) -> Iterator[str]:
    """The document, in parts, so that a large session is never in memory whole."""
    style, script = (
        (Path(__file__).parent / name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    title = escape(session.name or f"Session {session.id}")
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="referrer" content="no-referrer">'
        f"<title>{title}</title><style>{style}</style></head>"
        f"<body><main><header><h1>{title}</h1>{_facts(session)}</header>\n"
    )
    body = _Body(session)
    for stretch in _stretches(session):
        yield from body.show(stretch)
    yield (
        '</main><nav aria-label="Outline"><div class="controls">'
        '<button id="unfold">Open all</button><button id="theme">Light / dark</button></div>'
        f"{''.join(body.outline)}</nav><script>{script}</script></body></html>\n"
    )


class _Body:
    def __init__(self, session: Session) -> None:
        self.outline: list[str] = []
        self._tree = session.tree
        self._current = set(self._tree.ancestry(self._tree.number_of(session.leaf_id)))
        self._labels = session.labels
        edits = session.entries_of_type("context_edit")
        self._edited = {str(edit.get("targetId")) for edit in edits}
        self._waiting: list[ToolCall] = []

    def show(self, stretch: _Stretch) -> Iterator[str]:
        first = stretch.numbers[0]
        current = " data-current" if first in self._current else ""
        yield f'<section id="s{first}" data-parent="s{stretch.parent}"{current}>'
        indent = f"depth-{min(stretch.depth, _MAX_INDENT)}"
        self.outline.append(f'<div class="{indent}" data-section="s{first}">')
        if len(stretch.siblings) > 1:
            yield _switch(stretch)
            name = f"Branch {stretch.siblings.index(first) + 1}"
            self.outline.append(f'<a class="branch" href="#s{first}">{name}</a>')
        yield from map(self._entry, stretch.numbers)
        yield f"{self._calls_without_results()}</section>\n"
        self.outline.append("</div>")

    def _entry(self, number: int) -> str:
        entry, item = self._tree.entry(number), read_item(self._tree, number)
        message = item.message if item else None
        before = ""
        if isinstance(message, AssistantMessage):
            before, self._waiting = self._calls_without_results(), message.tool_calls
        elif isinstance(message, UserMessage):
            before = self._calls_without_results()
        if isinstance(message, ToolResultMessage) and (call := self._call_of(message)):
            html = show_call(call, message)
        else:
            html = show_message(message, entry) if message else show_other(entry)

        label = self._labels.get(entry["id"])
        tags = f'<span class="label">{escape(label["label"])}</span>' if label else ""
        if (gist := _gist(message)) or tags:
            self.outline.append(f'<a href="#e{number}">{tags}{escape(gist)}</a>')
        if entry["id"] in self._edited:
            tags += '<span class="label edited">later changed or hidden for the model</span>'
        return before + (f'<article id="e{number}">{tags}{html}</article>\n' if tags + html else "")

    def _call_of(self, result: ToolResultMessage) -> ToolCall | None:
        for at, call in enumerate(self._waiting):
            if call.id == result.tool_call_id:
                return self._waiting.pop(at)
        return None

    def _calls_without_results(self) -> str:
        calls, self._waiting = self._waiting, []
        return "".join(f"<article>{show_call(call, None)}</article>" for call in calls)


def _stretches(session: Session) -> Iterator[_Stretch]:
    children = session.tree.children()
    roots = children.get(ROOT, [])
    stack = [_Stretch([root], ROOT, roots, 0) for root in reversed(roots)]
    while stack:
        stretch = stack.pop()
        while len(after := children.get(stretch.numbers[-1], [])) == 1:
            stretch.numbers.append(after[0])
        yield stretch
        stack += [_Stretch([n], stretch.numbers[0], after, stretch.depth + 1) for n in after[::-1]]


def _switch(stretch: _Stretch) -> str:
    siblings = stretch.siblings
    at = siblings.index(stretch.numbers[0])
    return (
        f'<p class="switch"><a href="#s{siblings[at - 1]}" title="Previous branch">&larr;</a>'
        f"Branch {at + 1} of {len(siblings)}"
        f'<a href="#s{siblings[(at + 1) % len(siblings)]}" title="Next branch">&rarr;</a></p>'
    )


def _gist(message: Message | None) -> str:
    """What the outline says of a message; nothing, for most."""
    match message:
        case UserMessage():
            return shortened(text_of(message.content)) or "(an image)"
        case CompactionSummary():
            return "(compacted)"
        case BranchSummary():
            return "(branch summary)"
    return ""


def _facts(session: Session) -> str:
    counted = totals(session)
    facts = [
        escape(session.cwd),
        f"<time>{escape(session.header.get('timestamp', ''))}</time>",
        f"prompts: {counted.user_messages:,}",
        f"tool calls: {counted.tool_calls:,}",
        f"tokens: {counted.usage.total_tokens:,}",
        f"${counted.usage.cost.total:,.2f}",
    ]
    damage = f'<p class="failure">{escape(session.damage)}</p>' if session.damage else ""
    return f'<p class="facts">{" · ".join(facts)}</p>{damage}'


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

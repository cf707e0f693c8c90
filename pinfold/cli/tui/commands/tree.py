"""`/tree`: every branch of the session, to search, label and go back to."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from pinfold.cli.tui.appearance import TreeFilter
from pinfold.cli.tui.parts.menu import Choice
from pinfold.core.messages import Json
from pinfold.core.session import Session
from pinfold.core.session.tree import ROOT
from pinfold.errors import SetupError

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

_LABEL, _FILTER = "app.tree.editLabel", "app.tree.filter.cycleForward"
_SPOKEN = ("message", "custom_message", "compaction", "branch_summary")
_SPEAKERS = {"user": "you", "assistant": "model", "bashExecution": "$"}
_MAX_LEAD, _MAX_TEXT = 12, 2000
_ROWS_AT_A_TIME = 100


class Row:
    """An entry, which is read from the file only when its text is first wanted."""

    note = ""

    def __init__(self, session: Session, number: int, lead: str, labels: dict[str, Json]) -> None:
        self._tree, self.number, self.lead, self._labels = session.tree, number, lead, labels

    @property
    def value(self) -> "Row":
        return self

    @property
    def id(self) -> str:
        return str(self._tree.id_of(self.number))

    @property
    def kind(self) -> str:
        return self._tree.types[self.number]

    @property
    def tag(self) -> str:
        return str(self._labels.get(self.id, {}).get("label", "")) if self._labels else ""

    @property
    def is_minor(self) -> bool:
        return self.said[0] != "user" and not self.tag

    @property
    def label(self) -> str:
        return f"[{self.tag}] {self.said[1]}" if self.tag else self.said[1]

    @cached_property
    def said(self) -> tuple[str, str]:
        """Its role, and a line of text for it."""
        entry = self._tree.entry(self.number)
        message = inner if isinstance(inner := entry.get("message"), dict) else entry
        role = str(message.get("role", self.kind))
        if role == "system":
            return role, "(instructions and tools)"
        speaker = message.get("toolName") or _SPEAKERS.get(role, role.replace("_", " "))
        keys = ("content", "command", "summary", "modelId", "thinkingLevel", "name", "customType")
        content = next((message[key] for key in keys if message.get(key)), "")
        text = " ".join(map(_words, content)) if isinstance(content, list) else str(content)
        return role, f"{speaker}: {text[:_MAX_TEXT]}"


_FILTERS: dict[str, Callable[[Row], object]] = {
    "default": lambda row: row.kind in _SPOKEN,
    "no-tools": lambda row: row.kind in _SPOKEN and row.said[0] not in ("toolResult", "system"),
    "user-only": lambda row: row.kind == "message" and row.said[0] == "user",
    "labeled-only": lambda row: row.tag,
    "all": lambda row: True,
}


def rows_of(session: Session) -> list[Row]:
    """In the order of a drawn tree, indented only where it forks. A dot marks this branch."""
    tree, labels = session.tree, session.labels
    children, present = tree.children(), set(tree.ancestry(tree.number_of(session.leaf_id)))
    # A branch of bookkeeping alone, such as a change of model, is not worth a fork.
    spoken, is_straight = set[int](), len(present) == len(tree)
    for number in () if is_straight else reversed(range(len(tree))):
        if number in spoken or tree.types[number] in _SPOKEN:
            spoken.update((number, tree.parents[number]))
    rows, stack = [], [(ROOT, "", "")]
    while stack:
        number, lead, below = stack.pop()
        if number != ROOT:
            mark = "" if is_straight else "• " if number in present else "  "
            rows.append(Row(session, number, mark + lead[-_MAX_LEAD:], labels))
        # A fork's corner waits for the first entry that is shown.
        is_passed_on = number != ROOT and tree.types[number] not in _SPOKEN
        if len(own := children.get(number, [])) == 1:
            stack.append((own[0], lead if is_passed_on else below, below))
            continue
        branches = [child for child in own if child in spoken]
        for child in reversed(own):
            if len(branches) < 2 or child not in spoken:
                stack.append((child, lead if is_passed_on else below, below))
            else:
                corner, line = ("└ ", "  ") if child == branches[-1] else ("├ ", "│ ")
                stack.append((child, below + corner, (below + line)[-_MAX_LEAD:]))
    return rows


async def tree(app: "App", _: str) -> None:
    agent, display = app.agent, app.display
    if not (row := await _pick(app)):
        return
    # Only now, so that the list need not wait for the checkpoints' code.
    from pinfold.cli.tui.commands.changes import offer_files, restore

    if agent.is_streaming:
        raise SetupError("A run is under way. Stop it first, or wait for its end.")
    if row.number == _last_spoken(agent.session) and row.said[0] != "user":
        display.note("The session is there already.")
        return
    choices = [
        Choice("no", "No summary"),
        Choice("yes", "Summarise it for the model"),
        Choice("focus", "Summarise it, with a focus"),
    ]
    if not (summary := await display.choose("The branch that you leave", choices)):
        return
    focus = await display.read("What should the summary keep?") if summary == "focus" else ""
    if focus is None or not (files := await offer_files(app, row.id)):
        return
    with display.working("Summarising the branch" if summary != "no" else "Going back"):
        draft = await agent.navigate(row.id, summarise=summary != "no", instructions=focus or None)
    app.show_session("Moved in the tree", draft)
    if files is not True:
        await restore(app, files, "Restored the files.")


async def _pick(app: "App") -> Row | None:
    session, modes = app.agent.session, get_args(TreeFilter)
    mode, at = app.appearance.preferences.tree_filter_mode, _last_spoken(session)
    if at is None and not any(kind in _SPOKEN for kind in session.tree.types):
        raise SetupError("The session is empty so far.")
    every = rows_of(session)
    while True:
        rows = [*filter(_FILTERS[mode], every)]
        index = next((n for n, row in enumerate(rows) if row.number == at), max(len(rows) - 1, 0))
        reading = asyncio.create_task(_read_ahead(every))
        try:
            picked = await app.display.pick(
                "Tree" if mode == "default" else f"Tree: {mode}",
                rows,
                index=index,
                searchable=True,
                extra={_LABEL: "label", _FILTER: "filter"},
            )
        finally:
            reading.cancel()
        if not picked:
            return None
        row: Row | None = picked.value
        at = row.number if row else at
        if picked.action == _FILTER:
            mode = modes[(modes.index(mode) + 1) % len(modes)]
        elif picked.action != _LABEL:
            return row
        elif row and (label := await app.display.read("Label", text=row.tag)) is not None:
            session.append_label(row.id, label.strip() or None)
            every = rows_of(session)


async def _read_ahead(rows: Sequence[Row]) -> None:
    """Between keys, so that the first search or filter need not read the whole file."""
    for number, row in enumerate(rows):
        if number % _ROWS_AT_A_TIME == 0:
            await asyncio.sleep(0)
        _ = row.said


def _last_spoken(session: Session) -> int | None:
    tree = session.tree
    branch = tree.ancestry(tree.number_of(session.leaf_id))
    return next((number for number in branch if tree.types[number] in _SPOKEN), None)


def _words(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text[:_MAX_TEXT]
        case {"type": "toolCall", "name": name, "arguments": dict(arguments)}:
            return f"{name}({str(next(iter(arguments.values()), ''))[:80]})"
        case {"type": "image"}:
            return "[image]"
    return ""

"""The files that were read and changed, carried from summary to summary."""

import re
from collections.abc import Iterable

from pinfold.core.messages import AssistantMessage, Json, ToolResultMessage
from pinfold.core.session import BranchSummary, CompactionSummary, Item, Session

MAX_LISTED = 200
"""Of each kind, in a summary's text. Its `details` have them all."""

_LISTS = r"(\n\n<(read|modified)-files>\n[^<]*\n</\2-files>){1,2}\Z"


class FileLists:
    def __init__(self, session: Session, items: Iterable[Item]) -> None:
        # Dicts, for their order: oldest first.
        self._read: dict[str, None] = {}
        self._modified: dict[str, None] = {}
        calls: dict[str, Json] = {}
        for item in items:
            message = item.message
            if isinstance(message, CompactionSummary | BranchSummary):
                self._carry(session.entry(item.entry_id))
            elif isinstance(message, AssistantMessage):
                calls = {call.id: call.arguments for call in message.tool_calls}
            elif isinstance(message, ToolResultMessage):
                if not message.is_error:
                    self._note(message.tool_name, calls.get(message.tool_call_id))
                for nested in _list_in(message.nested_calls, "calls"):
                    if isinstance(nested, dict) and nested.get("status") != "error":
                        self._note(nested.get("name"), nested.get("arguments"))

    def to_json(self) -> Json:
        return {"readFiles": sorted(self._only_read()), "modifiedFiles": sorted(self._modified)}

    def to_text(self) -> str:
        """What follows a summary."""
        text = ""
        for kind, paths in (("read", self._only_read()), ("modified", list(self._modified))):
            lines = sorted(paths[-MAX_LISTED:])
            if len(paths) > MAX_LISTED:
                lines.append(f"(and {len(paths) - MAX_LISTED:,} earlier ones)")
            if lines:
                text += "\n".join([f"\n\n<{kind}-files>", *lines, f"</{kind}-files>"])
        return text

    def _only_read(self) -> list[str]:
        return [path for path in self._read if path not in self._modified]

    def _note(self, tool: object, arguments: object) -> None:
        path = arguments.get("path") if isinstance(arguments, dict) else None
        if isinstance(path, str) and tool in ("read", "write", "edit"):
            paths = self._read if tool == "read" else self._modified
            paths.pop(path, None)
            paths[path] = None

    def _carry(self, summary: Json) -> None:
        # An extension's details are in a format of its own.
        if not summary.get("fromHook"):
            for tool, key in (("read", "readFiles"), ("edit", "modifiedFiles")):
                for path in _list_in(summary.get("details"), key):
                    self._note(tool, {"path": path})


def without_file_lists(summary: str) -> str:
    return re.sub(_LISTS, "", summary)


def _list_in(holder: object, key: str) -> list[object]:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, list) else []

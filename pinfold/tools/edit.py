"""`edit`: replace pieces of a file, and leave every other byte as it was."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from pinfold.core.messages import Json
from pinfold.core.tool import Arguments, Tool, ToolContext, ToolResult
from pinfold.isolation import Sandbox
from pinfold.tools.paths import sandbox_path
from pinfold.tools.text import (
    FIRST_READ_BYTES,
    counted,
    decode,
    encode,
    is_utf8,
    read_whole,
    require_text,
)
from pinfold.tools.truncation import with_hints

# Up to this much work is done sooner than a thread is woken.
_INLINE_CHARS = 64 * 1024
_MIXED_ENCODINGS = (
    "The file is not UTF-8, but the new text was written as UTF-8: check its accents."
)


class Replacement(Arguments):
    old_text: str
    new_text: str


class EditArguments(Arguments):
    path: str
    edits: list[Replacement]


class Edit(Tool):
    name = "edit"
    description = (
        "Replace text in a file. Each oldText must occur exactly once in the file as it was before "
        "the call, and overlap no other: keep it short but unique. All edits apply, or none."
    )
    accepts = EditArguments

    def __init__(self, sandbox: Sandbox, queue: asyncio.Lock) -> None:
        self._sandbox, self._queue = sandbox, queue

    def validate(self, arguments: Json) -> Any:
        """Models also send `edits` as a JSON string or as one object, or leave the list out."""
        arguments = dict(arguments)
        edits = arguments.get("edits") or []
        if isinstance(edits, str):
            with suppress(ValueError):
                edits = json.loads(edits)
        if isinstance(edits, dict):
            edits = [edits]
        loose = {key: arguments.pop(key) for key in ("oldText", "newText") if key in arguments}
        if isinstance(edits, list) and any(text is not None for text in loose.values()):
            edits = [*edits, loose]
        return super().validate(arguments | {"edits": edits})

    async def run(self, arguments: EditArguments, context: ToolContext) -> ToolResult:
        edits = [(edit.old_text, edit.new_text) for edit in arguments.edits]
        async with self._queue:
            path = await sandbox_path(self._sandbox, arguments.path)
            head = await self._sandbox.read_file(path, size=FIRST_READ_BYTES)
            require_text(head, path)
            old = await read_whole(self._sandbox, path, head, "Change it with a tool like sed.")
            if len(old) + sum(len(a) + len(b) for a, b in edits) <= _INLINE_CHARS:
                new, details = _edited(path, old, edits)
            else:
                new, details = await asyncio.to_thread(_edited, path, old, edits)
            await self._sandbox.write_file(path, new)
        adds_utf8 = not all(text.encode(errors="ignore").isascii() for _, text in edits)
        hints = [_MIXED_ENCODINGS] if adds_utf8 and not is_utf8(old) else []
        summary = f"Made {counted(len(edits), 'replacement')} in {path}."
        return ToolResult.of(with_hints(summary, hints), details)


def _edited(path: str, data: bytes, edits: list[tuple[str, str]]) -> tuple[bytes, Json]:
    from pinfold.tools.editing import apply_splices, describe_changes, plan_splices

    text = decode(data)
    splices = plan_splices(text, edits, path)
    return encode(apply_splices(text, splices)), describe_changes(path, text, splices)

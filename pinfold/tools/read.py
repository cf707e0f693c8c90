"""`read`: a page of a file for the model, all of it for a script, or an image for either."""

import asyncio

from pydantic import Field

from pinfold.core.messages import Text
from pinfold.core.tool import Arguments, Tool, ToolContext, ToolError, ToolResult, printable
from pinfold.isolation import Sandbox
from pinfold.tools.images import image_type, prepare_image
from pinfold.tools.options import ToolOptions
from pinfold.tools.pages import LineCursor
from pinfold.tools.paths import sandbox_path
from pinfold.tools.text import (
    FIRST_READ_BYTES,
    MAX_WHOLE_BYTES,
    MIB,
    counted,
    decode,
    encode,
    human_size,
    is_binary,
    is_utf8,
    read_whole,
    require_text,
)
from pinfold.tools.truncation import MAX_BYTES, Excerpt, head_of, with_hints

# Counting lines means reading them all, which is not worth it for one page of a huge file.
_MAX_COUNTED_BYTES = 16 * MIB
_IN_PARTS = "Read it in parts with offset and limit, or filter it with grep."


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(None, ge=0, description="First line, counted from 1")
    limit: int | None = Field(None, ge=1, description="Number of lines")


class Read(Tool):
    name = "read"
    description = (
        "Read a text file, up to 2000 lines or 50 KB a call, "
        "or view an image (png, jpg, gif, webp, bmp)."
    )
    accepts = ReadArguments
    read_only = True

    def __init__(self, sandbox: Sandbox, options: ToolOptions) -> None:
        self._sandbox, self._options = sandbox, options
        # Images are decoded one at a time; the others should wait on disk, not in memory.
        self._one_image = asyncio.Lock()

    async def run(self, arguments: ReadArguments, context: ToolContext) -> ToolResult:
        path = await sandbox_path(self._sandbox, arguments.path)
        head = await self._sandbox.read_file(path, size=FIRST_READ_BYTES)
        if is_binary(head) and image_type(head):
            async with self._one_image:
                return await self._image(path, head)
        require_text(head, path)
        first, limit = arguments.offset or 1, arguments.limit
        if context.from_script and first == 1 and limit is None:
            return ToolResult.of(decode(await read_whole(self._sandbox, path, head, _IN_PARTS)))

        cursor = LineCursor(self._sandbox, path, head)
        await cursor.skip_lines(first - 1)
        if first > 1 and await cursor.at_end():
            length = counted(cursor.lines_passed, "line")
            raise ToolError(f"Offset {first} is past the end of {path}, which has {length}.")
        if not context.from_script:
            return await self._page(path, cursor, first, limit)
        data = await cursor.take(MAX_WHOLE_BYTES + 1, limit)
        if len(data) > MAX_WHOLE_BYTES:
            most = human_size(MAX_WHOLE_BYTES)
            raise ToolError(f"These lines of {path} are over the limit of {most}. {_IN_PARTS}")
        return ToolResult.of(decode(data))

    async def _page(
        self, path: str, cursor: LineCursor, first: int, limit: int | None
    ) -> ToolResult:
        start = cursor.position
        original = decode(await cursor.take(MAX_BYTES + 1, limit))
        page = head_of(printable(original).encode())
        text = page.text
        hints = [] if original.startswith(text) else [_warning(original[: len(text)])]
        if not page.cut_by and await cursor.at_end():
            return ToolResult.of(with_hints(text, hints))

        await cursor.skip_bytes(_MAX_COUNTED_BYTES)
        if await cursor.at_end():
            lines, size = cursor.lines_passed, cursor.position
        else:
            lines, size = None, (await self._sandbox.stat(path)).size
        text = with_hints(text, [_how_to_go_on(page, first, lines, size), *hints])
        if not page.cut_by:
            return ToolResult.of(text)
        lines_left = None if lines is None else lines - first + 1
        return ToolResult.of(text, {"truncation": page.details(lines_left, size - start)})

    async def _image(self, path: str, head: bytes) -> ToolResult:
        data = await read_whole(self._sandbox, path, head, "Make a smaller copy of the image.")
        image, note = await prepare_image(data, path, resize=self._options.resize_images)
        note = f"{path}: {note}"
        return ToolResult([Text(text=note), image], value=image.to_json() | {"note": note})


def _how_to_go_on(page: Excerpt, first: int, lines: int | None, size: int) -> str:
    following = first + page.lines
    whole = f"a file of {human_size(size)}"
    onward = f"Use offset={following} to continue."
    if not page.is_partial_line:
        return f"Showing lines {first}-{following - 1} of {lines or whole}. {onward}"
    return (
        f"Line {first} is too long: this is its first {human_size(MAX_BYTES)}, in {whole}. "
        "For the rest, slice what tools.read gives a codemode script, or use `cut -c`."
        + ("" if lines == first else f" {onward}")
    )


def _warning(original: str) -> str:
    """What the model must know before it copies this text into an edit or a write."""
    if is_utf8(encode(original)):
        cause = "The file has control characters, shown as symbols such as ␛."
    else:
        cause = "The file is not valid UTF-8: each � stands for a byte of another encoding."
    return f"{cause} Keep them out of an edit's text; a write of this text would destroy them."

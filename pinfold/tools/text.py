"""Bytes as text and back. What is not UTF-8 passes through both ways as surrogate escapes."""

import codecs

from pinfold.core.tool import ToolError
from pinfold.isolation import Sandbox

MIB = 2**20
MAX_WHOLE_BYTES = 64 * MIB
"""The most of one file that a tool holds in memory."""
FIRST_READ_BYTES = 256 * 1024
# As in git, a NUL this early is what makes a file binary.
_SNIFFED_BYTES = 8000


def decode(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        half = f"U+{ord(text[error.start]):X}"
        raise ToolError(
            f"The text has half of a character ({half}) at index {error.start}, as when a string "
            "is cut inside an emoji. Nothing was done. Cut between whole characters."
        ) from None


def is_utf8(data: bytes) -> bool:
    return len(data.decode(errors="ignore").encode()) == len(data)


def is_binary(head: bytes) -> bool:
    return head.find(b"\0", 0, _SNIFFED_BYTES) >= 0


def require_text(head: bytes, path: str) -> None:
    """Refuse a file that would come out as garbage."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise ToolError(
            f"{path} is UTF-16 or UTF-32 text, and this tool takes UTF-8. Convert it with a "
            "command such as `iconv -f UTF-16 -t UTF-8`; grep searches UTF-16 as it is."
        )
    if is_binary(head):
        raise ToolError(
            f"{path} is a binary file (or UTF-16 text with no BOM): it holds NUL bytes. "
            "Look into it with a command such as `file`, `od -c` or `strings`."
        )


async def read_whole(sandbox: Sandbox, path: str, head: bytes, advice: str) -> bytes:
    """All of a file whose first `FIRST_READ_BYTES` are `head`. `advice` is for a huge one."""
    if len(head) < FIRST_READ_BYTES:
        return head
    size = (await sandbox.stat(path)).size
    if size <= MAX_WHOLE_BYTES:
        # From the start again: one read cannot join the halves of two versions.
        data = await sandbox.read_file(path, size=MAX_WHOLE_BYTES + 1)
        if (size := len(data)) <= MAX_WHOLE_BYTES:
            return data
    limit = human_size(MAX_WHOLE_BYTES)
    raise ToolError(f"{path} is {human_size(size)}, over the limit of {limit}. {advice}")


def human_size(size: int) -> str:
    if size < 1024:
        return f"{size} bytes"
    amount, unit = (size / 1024, "KiB") if size < MIB else (size / MIB, "MiB")
    return f"{amount:.1f}".removesuffix(".0") + f" {unit}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

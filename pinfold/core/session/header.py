"""A session's first line, and the file name that follows from it."""

import os
import re
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pinfold.core.messages import Json
from pinfold.core.session.errors import SessionError
from pinfold.core.session.lines import VERSION, decode, now

OPENING_LINES = 8


def new_header(cwd: Path, session_id: str | None = None, parent: Path | None = None) -> Json:
    if session_id is None:
        session_id = _uuid7()
    elif not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,198}[A-Za-z0-9])?", session_id):
        raise SessionError(
            f"{session_id!r} cannot be a session id. Use up to 200 letters and digits, "
            "with '.', '_' or '-' between them."
        )
    header = {"type": "session", "version": VERSION, "id": session_id, "timestamp": now()}
    return header | {"cwd": str(cwd)} | ({"parentSession": str(parent)} if parent else {})


def read_header(lines: Iterable[bytes]) -> Json | None:
    """The header, if the first record among the opening lines is one."""
    header = next(filter(None, map(decode, islice(lines, OPENING_LINES))), None)
    is_header = header and header["type"] == "session" and isinstance(header.get("id"), str)
    return header if is_header else None


def file_name(header: Json) -> str:
    return f"{re.sub('[:.]', '-', header['timestamp'])}_{header['id']}.jsonl"


def id_in_name(path: Path) -> str:
    return path.stem.split("_", 1)[-1]


def _uuid7() -> str:
    tail = os.urandom(9).hex()
    digits = f"{time.time_ns() // 1_000_000:012x}7{tail[:3]}{'89ab'[ord(tail[3]) % 4]}{tail[3:]}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

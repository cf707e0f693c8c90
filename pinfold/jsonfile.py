"""Reads, checks and rewrites JSON configuration files. Every fault is a `SetupError`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pinfold.errors import SetupError

MAX_BYTES = 16 * 1024 * 1024
LOCK_SECONDS = 10

Json = dict[str, Any]
Shape = TypeVar("Shape", bound=BaseModel)


def read(path: Path, *, required: bool = False, relaxed: bool = False) -> Json:
    """The object in a file. A blank or missing file is `{}`, unless it is `required`.

    `relaxed` allows `//` comments and trailing commas. It is for files that are never rewritten.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return {}
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    if required and not content.strip():
        raise SetupError(f"{path} is empty. If that is meant, write {{}} in it.")
    return parse(content, path, relaxed=relaxed)


def parse(content: bytes, source: Path | str, *, relaxed: bool = False) -> Json:
    """Like `read`, for bytes that were fetched some other way. Errors name `source`."""
    if len(content) > MAX_BYTES:
        raise SetupError(f"{source} is over {MAX_BYTES >> 20} MiB, too large for configuration.")
    try:
        text = content.decode(json.detect_encoding(content))
        if relaxed:
            text = _without(r",(?=\s*[}\]])", _without(r"//.*", text))
        data = json.loads(text, object_pairs_hook=partial(_object, source)) if text.strip() else {}
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{source}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise SetupError(f"{source}, {_syntax_fault(error)}") from None
    except (RecursionError, ValueError):
        raise SetupError(f"{source} has a value that is too long or nested too deeply.") from None
    if not isinstance(data, dict):
        raise SetupError(f"{source} must hold one JSON object: {{...}}.")
    return data


def validate(shape: type[Shape], data: Any, source: Path | str, at: str = "") -> Shape:
    """Check `data`, which lies under the dotted key `at` of `source`. Errors quote no value."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        faults = []
        for fault in error.errors(include_url=False, include_input=False)[:10]:
            key = ".".join(str(step) for step in (at, *fault["loc"]) if step != "")
            cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
            cause = cause.removeprefix("Value error, ")
            faults.append(f"{key}: {cause}" if key else cause)
        raise SetupError(f"{source}: {'; '.join(faults)}") from None


def load(shape: type[Shape], path: Path, *, required: bool = False) -> Shape:
    """`read`, then `validate`."""
    return validate(shape, read(path, required=required), path)


@contextmanager
def edit(path: Path) -> Iterator[Json]:
    """Lend the file's object to be changed, under a lock, then replace the file in one step.

    The new file has mode 0600. Nothing is written if the old one is damaged or the block raises.
    """
    from filelock import FileLock, Timeout

    target = path.resolve()  # A link into the user's dotfiles stays a link.
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Not NAME.lock: Pi locks by making a folder of that name, and a file there would block it.
        with FileLock(target.with_name(f".{target.name}.flock"), LOCK_SECONDS, mode=0o600):
            data = read(path)
            yield data
            replace(target, data)
    except Timeout:
        raise SetupError(f"Another process is changing {path}. Try again.") from None
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def replace(path: Path, data: Json) -> None:
    """Write a whole file, mode 0600, so that a reader sees the old one or the new. No lock."""
    import tempfile

    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            # A lone surrogate becomes \udXXX, which is also its JSON escape.
            file.write(text.encode(errors="backslashreplace"))
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _object(source: Path | str, pairs: list[tuple[str, Any]]) -> Json:
    data: Json = {}
    for key, value in pairs:
        if key in data and data[key] != value:
            raise SetupError(f"{source}: the key {key!r} is there twice in one object. Keep one.")
        data[key] = value
    return data


def _without(pattern: str, text: str) -> str:
    """Remove what matches outside strings."""
    return re.sub(rf'("(?:\\.|[^"\\\n])*+"?)|{pattern}', lambda found: found[1] or "", text)


def _syntax_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    # Python 3.13 points at a trailing comma, and earlier versions at the bracket after it.
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        line = error.lineno if after.startswith(",") else before.count("\n") + 1
        return f"line {line}: JSON allows no trailing comma. Remove it."
    if after.startswith(("//", "/*", "#")):
        return f"line {error.lineno}: JSON allows no comments. Remove it."
    return f"line {error.lineno}, column {error.colno}: not JSON ({error.msg.removesuffix(' at')})."

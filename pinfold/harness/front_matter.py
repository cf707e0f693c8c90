"""Reads the YAML between the two `---` lines at the top of a Markdown file."""

import errno
import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pinfold import jsonfile
from pinfold.harness.files import decode

Fields = dict[str, str]

KEYS = ("name", "description", "disable-model-invocation", "argument-hint")
MAX_CHARACTERS = 64 << 10
MAX_BRACKETS = 16
MAX_CACHED_CHARACTERS = 512 << 10

_OPENING = re.compile(r"\s*---[ \t]*(?=\n)")
_CLOSING = re.compile(r"\n---[ \t]*(?:\n|\Z)")


def split(content: bytes) -> tuple[str, str]:
    """The front matter, on the lines that it has in the file, and the body. Raises `OSError`."""
    text = decode(content).replace("\r", "\n")
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not (opening and closing):
        return "", text.strip()
    above = "\n" * opening[0].count("\n")
    return above + text[opening.end() : closing.start() + 1], text[closing.end() :].strip()


class FrontMatter:
    """Remembers what each header meant, since importing PyYAML alone would slow every start.

    The cache is keyed by the header's own text, so it cannot be stale.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._used: dict[str, Fields | str] = {}

    def fields(self, header: str) -> Fields:
        """Those of `KEYS` that are set, as text. Raises `OSError`, with the line and the cause."""
        if len(header) > MAX_CHARACTERS:
            raise OSError(errno.EFBIG, f"Its front matter is over {MAX_CHARACTERS:,} characters")
        if not header.strip():
            return {}
        known = self._known.get(header)
        self._used[header] = meaning = _parse(header) if known is None else known
        if isinstance(meaning, str):
            raise OSError(errno.EINVAL, meaning)
        return meaning

    def save(self) -> None:
        """Keep what was used, and as much of the rest as there is room for."""
        if not self._used or self._used.keys() <= self._known.keys():
            return
        kept, room = dict(self._used), MAX_CACHED_CHARACTERS
        for header, meaning in self._known.items():
            if header not in kept and (room := room - len(header)) > 0:
                kept[header] = meaning
        with suppress(OSError):
            self._cache.parent.mkdir(0o700, parents=True, exist_ok=True)
            jsonfile.replace(self._cache, kept)

    @cached_property
    def _known(self) -> dict[str, Fields | str]:
        try:
            return dict(json.loads(self._cache.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


def _parse(header: str) -> Fields | str:
    """The fields, or what is wrong. No object is built, so tags and aliases can do no harm."""
    import yaml

    class ShallowLoader(yaml.BaseLoader):
        def fetch_flow_collection_start(self, kind: Any) -> None:
            # PyYAML's time for each token grows with the number of open brackets.
            if self.flow_level > MAX_BRACKETS:
                raise RecursionError
            super().fetch_flow_collection_start(kind)

    try:
        root = yaml.compose(header, ShallowLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        advice = "Put a value in quotes if it holds ': ' or starts with a sign"
        return f"Line {mark.line + 1 if mark else 1} is not YAML: {error.problem}. {advice}"
    except yaml.reader.ReaderError as error:
        line = header.count("\n", 0, error.position) + 1
        return f"Line {line} has a control character. Remove it"
    except (RecursionError, ValueError, OverflowError):
        return "Its front matter is nested too deeply, or has an escape that is no character"
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        return f"Line {root.start_mark.line + 1} is not of the form `key: value`"
    fields: Fields = {}
    for key, value in root.value:
        if key.value not in KEYS:
            continue
        line = key.start_mark.line + 1
        if key.value in fields:
            return f"Line {line} sets {key.value} a second time. Keep one"
        if isinstance(value, yaml.ScalarNode):
            is_null = not value.style and value.value in ("~", "null")
            fields[key.value] = "" if is_null else _whole_characters(value.value).strip()
        elif key.value == "argument-hint":  # `[file]` is a list to YAML, but not to its author.
            fields[key.value] = header[value.start_mark.index : value.end_mark.index].strip()
        else:
            return f"Line {line}: {key.value} must be text. Put it in quotes"
    return fields


def _whole_characters(text: str) -> str:
    """An emoji that is escaped as in JSON comes out of PyYAML in two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

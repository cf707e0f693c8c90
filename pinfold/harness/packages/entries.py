"""An item of `packages` in settings.json, and the folder that holds what it pins."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pinfold.errors import SetupError
from pinfold.harness.commands import Scope
from pinfold.harness.packages.sources import PYTHON_NAME, Source, parse_source

Raw = str | dict[str, Any]

KINDS = ("extensions", "skills", "prompts", "themes")
_OUR_KEYS = ("source", "follows", "digest", "dependencies")
_EXACT = {"pypi": r"==[0-9][\w.!+-]*", "npm": r"\d+\.\d+\.\d+([-+]\S*)?", "git": "[0-9a-f]{40,64}"}


class Entry(NamedTuple):
    source: Source
    follows: Source | None = None
    """What was asked for, if that was no exact version: where `update` looks."""
    digest: str = ""
    """Of the files of a path that was copied."""
    dependencies: Sequence[str] = ()
    """`name==version` of each wheel that was installed for it."""
    rest: Mapping[str, Any] = {}
    """Pi's filters, and whatever else the entry held."""

    @property
    def is_in_place(self) -> bool:
        return self.source.kind == "path" and not self.digest

    @property
    def is_pinned(self) -> bool:
        """A path counts as pinned: it is never taken afresh unless the user names it."""
        exact = _EXACT.get(self.source.kind, "")
        return re.fullmatch(exact, self.source.version) is not None

    @property
    def has_wheels(self) -> bool:
        return self.source.kind == "pypi" or bool(self.dependencies)


class Shelf(NamedTuple):
    """The user's packages, or one project's. Both are stored in the agent folder."""

    scope: Scope
    base: Path
    """The folder of the settings.json that lists them."""
    agent_dir: Path

    @property
    def settings(self) -> Path:
        return self.base / "settings.json"

    @property
    def store(self) -> Path:
        own = "user" if self.scope == "user" else f"project-{short_hash(str(self.base))}"
        return self.agent_dir / "packages" / own

    @property
    def flag(self) -> str:
        return "" if self.scope == "user" else " -l"

    def folder(self, entry: Entry) -> Path:
        """Named after the pins, so that writing settings.json is what switches versions."""
        python = sys.implementation.cache_tag * entry.has_wheels
        pins = short_hash(str(entry.source), entry.digest, *entry.dependencies, python)
        return self.store / f"{re.sub(r'[^A-Za-z0-9]+', '-', entry.source.name)[:60]}-{pins}"

    def read(self, raw: object) -> Entry:
        """Raises `SetupError`."""
        item: dict[str, Any] = raw if isinstance(raw, dict) else {"source": raw}
        source, follows, digest = (
            item.get("source"),
            item.get("follows", ""),
            item.get("digest", ""),
        )
        wheels = item.get("dependencies", [])
        try:
            if not (
                isinstance(source, str) and isinstance(follows, str) and isinstance(digest, str)
            ):
                raise SetupError('Each is a source, or {"source": "..."}.')
            if not all(is_text_list(item.get(key, [])) for key in (*KINDS, "dependencies")):
                raise SetupError(f"The filters and dependencies of {source} are lists of text.")
            if not all(re.fullmatch(rf"{PYTHON_NAME}==[0-9][\w.!+-]*", each) for each in wheels):
                raise SetupError(f"Each dependency of {source} is NAME==VERSION.")
            pinned = parse_source(source, str(self.base))
            asked = parse_source(follows, str(self.base)) if follows else None
            if asked and asked.identity != pinned.identity:
                raise SetupError(f"{source} follows another package. Remove its `follows`.")
        except SetupError as error:
            raise SetupError(f"{self.settings}, packages: {error}") from None
        rest = {key: value for key, value in item.items() if key not in _OUR_KEYS}
        return Entry(pinned, asked, digest, wheels, rest)

    def written(self, entry: Entry) -> Raw:
        """In Pi's format, with keys of our own that Pi passes over."""
        source = str(entry.source)
        if entry.source.kind == "path" and self.scope == "project":
            source = os.path.relpath(source, self.base)
            source = source if source.startswith("..") else f"./{source}"
        follows = entry.follows and str(entry.follows)
        ours = {"follows": follows, "digest": entry.digest, "dependencies": [*entry.dependencies]}
        more = {key: value for key, value in ours.items() if value} | dict(entry.rest)
        return {"source": source, **more} if more else source


def is_text_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def short_hash(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]

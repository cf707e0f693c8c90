"""Which files git ignores."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.git.identity import effective_config, global_ignore
from pinfold.isolation.git.index import tracked_among
from pinfold.isolation.git.reading import read
from pinfold.isolation.git.repository import repository_at
from pinfold.isolation.globs import Matcher, glob_matcher


class _Pattern(NamedTuple):
    base: Path
    matches: Matcher
    ignores: bool
    folders_only: bool


def ignored_among(files: Iterable[Path], workspace: Path) -> list[Path]:
    """Those of the workspace's `files` that an ignore file names and no repository tracks."""

    @cache
    def patterns(folder: Path) -> list[_Pattern]:
        if folder == workspace:
            found = parse_patterns(global_ignore(effective_config(workspace), workspace), folder)
        else:
            found = patterns(folder.parent)
        if repository := repository_at(folder, workspace):
            found = found + parse_patterns(
                read(repository.common_dir / "info/exclude", workspace), folder
            )
        return found + parse_patterns(read(folder / ".gitignore", workspace), folder)

    @cache
    def is_named(path: Path, is_folder: bool) -> bool:
        if path == workspace:
            return False
        if is_named(path.parent, True):
            return True
        return bool(verdict(patterns(path.parent), path, is_folder))

    named = [file for file in files if is_named(file, False)]
    tracked = tracked_among(named, workspace)
    return [file for file in named if file not in tracked]


def verdict(patterns: list[_Pattern], path: Path, is_folder: bool) -> bool | None:
    """Whether the last pattern that matches ignores the path. None if none matches."""
    for base, matches, ignores, folders_only in reversed(patterns):
        if (is_folder or not folders_only) and matches(str(path.relative_to(base))):
            return ignores
    return None


def parse_patterns(content: bytes, base: Path) -> list[_Pattern]:
    patterns = []
    for line in os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).splitlines():
        line = line.rstrip(" ") + " " * line.rstrip(" ").endswith("\\")
        glob = line.removeprefix("!").rstrip("/")
        if glob and not line.startswith("#"):
            # To git, braces and a second `!` are ordinary characters.
            matches = glob_matcher(re.sub("[{}]|^!", r"\\\g<0>", glob))
            patterns.append(_Pattern(base, matches, not line.startswith("!"), line.endswith("/")))
    return patterns

"""Reads installed packages' entry points. Importing `importlib.metadata` would take far longer."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pinfold.isolation.paths import is_within, scan


class PackagePath(str):
    """An item of `sys.path` that belongs to a package, which loads only as its settings say."""


def entry_points(group: str, workspace: Path) -> list[tuple[str, str]]:
    """Each name with its `module:attribute`, sorted by name."""
    found: dict[str, str] = {}
    for folder in (each for each in sys.path if not isinstance(each, PackagePath)):
        # A program that uses the SDK may have the workspace on its path. Of that, a sandbox can
        # write to all but the installed packages.
        if is_within(Path(os.path.realpath(folder)), workspace) and not folder.endswith(
            "-packages"
        ):
            continue
        for entry in scan(folder or "."):
            if entry.name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(f"{entry.path}/entry_points.txt", "rb", 0) as file:
                    found = dict(_section(file.read(), group)) | found
    return sorted(found.items())


def _section(content: bytes, group: str) -> Iterator[tuple[str, str]]:
    rest = content.partition(f"[{group}]".encode())[2]
    for line in map(str.strip, rest.decode().splitlines()):
        if line.startswith("["):
            return
        name, equals, target = line.partition("=")
        if equals and not line.startswith(("#", ";")):
            yield name.strip(), target.partition("[")[0].strip()

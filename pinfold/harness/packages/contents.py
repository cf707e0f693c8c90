"""What a package holds: by the manifest in its package.json, or by its folders' names."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.harness.commands import Scope
from pinfold.harness.discovery import Found, Kind, Origin, Search, Skip, overrides, selector
from pinfold.harness.packages.entries import KINDS, Entry, is_text_list
from pinfold.harness.trees import Disk

RECEIPT = "receipt.json"
JAVASCRIPT = (".ts", ".js", ".mts", ".mjs")
_JAVASCRIPT_FOLDER = {"index.ts", "index.js", "package.json"}

Manifest = Mapping[str, Sequence[str]]


class BrokenManifest(SetupError):
    """A package.json that cannot be used."""


class Receipt(NamedTuple):
    """What an install found out, so that a start need not. Paths are relative to its folder."""

    roots: Sequence[str]
    libraries: Sequence[str] = ()
    """What its code imports from."""
    entry_points: Mapping[str, str] = {}

    @classmethod
    def read(cls, folder: Path) -> "Receipt | None":
        try:
            return cls(**json.loads((folder / RECEIPT).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None


class Package:
    """Nothing in it, link or manifest, can name a file that is outside it."""

    def __init__(
        self, entry: Entry, scope: Scope, folder: str, disk: Disk, receipt: Receipt | None = None
    ) -> None:
        """`folder` is real. Without a `receipt` it is none of our store's, and its code never runs.

        Raises `BrokenManifest`.
        """
        self.entry, self.scope, self.folder, self.receipt = entry, scope, folder, receipt
        self.name = entry.source.name
        self.adjustments: Mapping[str, Sequence[str]] = {}
        """A project's filters for a package of the user's."""
        self._disk = disk.within(folder, f"the package {self.name}")
        roots = [f"{folder}/{root}" for root in receipt.roots] if receipt else [folder]
        self._roots = {root: self._manifest(root) for root in roots}

    def files(self, kind: Kind, skip: Skip) -> list[Found]:
        found: list[Found] = []
        for root in self._roots:
            # A folder that someone works in, or a clone, holds more than the package.
            is_clean = self.entry.source.kind != "path" and not os.path.lexists(f"{root}/.git")
            search = Search(
                self._disk, Origin(self.scope, self.name, root * is_clean or None), skip
            )
            paths = search.paths(self._declared(root, kind), root)
            files = [file for path in paths for file in search.files(kind, path)]
            found += [file for file in files if self._is_chosen(root, kind, file.path)]
        return found

    def extensions(self, skip: Skip) -> tuple[list[str], list[str]]:
        """The paths of those in Python, and of those in TypeScript or JavaScript."""
        python, javascript = [], []
        for root in self._roots:
            search = Search(self._disk, Origin(self.scope), skip)
            for declared in search.paths(self._declared(root, "extensions"), root):
                for path in self._extensions_at(declared, skip):
                    if not self._is_chosen(root, "extensions", path):
                        continue
                    if path.endswith(".py") or os.path.isfile(f"{path}/__init__.py"):
                        python.append(path)
                    elif path.endswith(JAVASCRIPT) or _has_javascript(path):
                        javascript.append(path)
        # A wheel's `extensions` folder is reached through its entry points, if it has any.
        return [] if self.receipt and self.receipt.entry_points else python, javascript

    @property
    def entry_points(self) -> dict[str, str]:
        named = self.receipt.entry_points if self.receipt else {}
        is_wanted = self._is_wanted
        return {n: target for n, target in named.items() if is_wanted("/", "extensions", f"/{n}")}

    def _extensions_at(self, path: str, skip: Skip) -> list[str]:
        try:
            node = self._disk.node(path)
            names = self._disk.names(node) if node.is_folder else ()
        except OSError as error:
            skip(path, error.strerror or str(error))
            return []
        if not node.is_folder or "__init__.py" in names:
            return [path]
        return [f"{path}/{name}" for name in sorted(names) if not name.startswith(("_", "."))]

    def _declared(self, root: str, kind: str) -> Sequence[str]:
        if manifest := self._roots[root]:
            return manifest.get(kind, ())
        if os.path.lexists(f"{root}/{kind}"):
            return [kind]
        return ["."] if kind == "skills" and os.path.lexists(f"{root}/SKILL.md") else ()

    def _is_chosen(self, root: str, kind: str, path: str) -> bool:
        is_declared = selector(overrides(self._roots[root].get(kind, ())), root)
        return is_declared(path) and self._is_wanted(root, kind, path)

    def _is_wanted(self, root: str, kind: str, path: str) -> bool:
        own = self.entry.rest.get(kind)
        is_on_by_default = self.entry.rest.get("autoload") is not False
        is_wanted = selector(own, root)(path) if own else own is None and is_on_by_default
        for pattern in self.adjustments.get(kind, ()):
            if selector([pattern.lstrip("!+-")], root)(path):
                is_wanted = not pattern.startswith(("!", "-"))
        return is_wanted

    def _manifest(self, root: str) -> Manifest:
        if not os.path.lexists(path := f"{root}/package.json"):
            return {}
        try:
            data = jsonfile.parse(self._disk.read(self._disk.node(path)), path)
        except OSError as error:
            raise BrokenManifest(f"Cannot read {path}. {error.strerror}.") from None
        except SetupError as error:
            raise BrokenManifest(str(error)) from None
        manifest: dict[str, Sequence[str]] = {}
        for key in ("pi", "pinfold"):
            section = data.get(key) if isinstance(data.get(key), dict) else {}
            manifest |= {kind: section[kind] for kind in KINDS if section and kind in section}
        if not all(map(is_text_list, manifest.values())):
            raise BrokenManifest(f"{path}: each of {', '.join(KINDS)} is a list of paths.")
        return manifest


def _has_javascript(folder: str) -> bool:
    with suppress(OSError):
        return not _JAVASCRIPT_FOLDER.isdisjoint(os.listdir(folder))
    return False

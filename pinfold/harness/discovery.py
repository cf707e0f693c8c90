"""Finds resource files in a tree, by the rules that Pi's folders and settings were written for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from pinfold.errors import SetupError
from pinfold.harness.commands import Scope
from pinfold.harness.trees import Node, Tree
from pinfold.isolation.globs import glob_matcher

T = TypeVar("T")
Kind = Literal["skills", "prompts", "themes"]
Skip = Callable[[str, str], None]
"""Is told a path that is left out, and why."""
Ignores = Callable[[Node], bool]

MAX_DEPTH = 32
MAX_FOLDERS = 20_000
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_OVERRIDES = ("!", "+", "-")


class Origin(NamedTuple):
    scope: Scope
    package: str | None = None
    dedicated: str | None = None
    """A real folder that is there for these files alone, so a sandbox may see all of it."""


class Found(NamedTuple):
    node: Node
    tree: Tree
    origin: Origin

    @property
    def path(self) -> str:
        return self.node.path

    def read(self) -> bytes:
        """Raises `OSError`. Unlike opening `path`, this follows no link that a sandbox made."""
        return self.tree.read(self.node)


def is_skill_file(path: str) -> bool:
    return path.lower().endswith("/skill.md")


class Search:
    """One look through one tree. What cannot be read goes to `skip`, and stops nothing else."""

    def __init__(self, tree: Tree, origin: Origin, skip: Skip) -> None:
        self._tree, self._origin, self._skip = tree, origin, skip
        self._entered: set[str] = set()

    def files(self, kind: Kind, path: str, *, nested: bool = True) -> list[Found]:
        """The file at `path`, or those in that folder.

        Skills are always sought at any depth: each folder's SKILL.md, and loose Markdown files
        at the top. Templates and themes are sought in subfolders only if `nested`.
        """
        if (node := self._attempt(path, self._tree.node, path)) is None:
            return []
        self._entered.clear()
        suffix = ".json" if kind == "themes" else ".md"
        if not node.is_folder:
            nodes: Iterable[Node] = [node]
        elif kind == "skills":
            nodes = self._walk(node, suffix, loose=range(1), skills=True)
        else:
            nodes = self._walk(node, suffix, loose=range(MAX_DEPTH if nested else 1))
        return [Found(each, self._tree, self._origin) for each in nodes]

    def shared_skills(self, path: str) -> list[Found]:
        """Those of an `.agents/skills` folder, whose loose files count only in subfolders."""
        node = self._attempt(path, self._tree.node, path)
        if node is None or not node.is_folder:
            return []
        nodes = self._walk(node, ".md", loose=range(1, MAX_DEPTH), skills=True)
        return [Found(each, self._tree, self._origin) for each in nodes]

    def paths(self, entries: Iterable[str], base: str) -> Iterator[str]:
        """What a list in the settings or a manifest names, with its globs expanded."""
        for entry in entries:
            if not entry.startswith(_OVERRIDES):
                path = absolute(entry, base)
                is_glob = re.search("[*?]", entry) and not os.path.lexists(path)
                yield from self._matching(path) if is_glob else [path]

    def _matching(self, glob: str) -> list[str]:
        top = re.split("[*?{]", glob)[0].rpartition("/")[0] or "/"
        rest = glob[len(top) :].lstrip("/")
        root = self._attempt(top, self._tree.node, top)
        matches = self._attempt(glob, glob_matcher, f"/{rest}")
        if not (root and root.is_folder and matches):
            return []
        self._entered.clear()
        depths = range(MAX_DEPTH if "**" in rest else rest.count("/") + 1)
        nodes = self._walk(root, "", loose=depths, folders=True)
        return [node.path for node in nodes if matches(node.path[len(top) :].lstrip("/"))]

    def _walk(
        self,
        folder: Node,
        suffix: str,
        *,
        loose: range,
        skills: bool = False,
        folders: bool = False,
    ) -> Iterator[Node]:
        """Files with `suffix` at the `loose` depths; with `skills`, each SKILL.md as well."""
        deepest = MAX_DEPTH if skills else loose.stop - 1

        def visit(folder: Node, depth: int, ignores: Ignores | None) -> Iterator[Node]:
            names = self._names(folder)
            declared = [name for name in names if name.lower() == "skill.md"] if skills else []
            if not declared:
                ignores = self._ignoring(folder, names, ignores)
            for name in declared[:1] or names:
                if name.startswith(".") or name == "node_modules":
                    continue
                node = self._attempt(f"{folder.path}/{name}", self._tree.child, folder, name)
                if node is None or (ignores and ignores(node)):
                    continue
                if node.is_folder:
                    yield from [node] * folders
                    yield from visit(node, depth + 1, ignores) if depth < deepest else ()
                elif declared or (depth in loose and name.lower().endswith(suffix)):
                    yield node

        return visit(folder, 0, None)

    def _names(self, folder: Node) -> list[str]:
        if folder.real in self._entered or len(self._entered) > MAX_FOLDERS:
            return []
        self._entered.add(folder.real)
        if len(self._entered) > MAX_FOLDERS:
            self._skip(folder.path, f"It and what follows are past {MAX_FOLDERS:,} folders")
            return []
        return sorted(self._attempt(folder.path, self._tree.names, folder) or ())

    def _ignoring(self, folder: Node, names: list[str], outer: Ignores | None) -> Ignores | None:
        if not (present := [name for name in _IGNORE_FILES if name in names]):
            return outer
        from pinfold.isolation.git.ignored import parse_patterns, verdict

        try:
            contents = [self._tree.read(self._tree.child(folder, name)) for name in present]
            patterns = parse_patterns(b"\n".join(contents), Path(folder.path))
        except OSError as error:
            self._skip(f"{folder.path}/{present[0]}", error.strerror or str(error))
            return outer

        def ignores(node: Node) -> bool:
            own = verdict(patterns, Path(node.path), node.is_folder)
            return bool(outer and outer(node)) if own is None else own

        return ignores

    def _attempt(self, path: str, step: Callable[..., T], *arguments: object) -> T | None:
        try:
            return step(*arguments)
        except OSError as error:
            self._skip(path, error.strerror or str(error))
            return None


def absolute(entry: str, base: str) -> str:
    return os.path.normpath(os.path.join(base, os.path.expanduser(entry.replace("\0", ""))))


def overrides(entries: Iterable[str]) -> list[str]:
    return [entry for entry in entries if entry.startswith(_OVERRIDES)]


def selector(patterns: Sequence[str], base: str) -> Callable[[str], bool]:
    """A test for paths: globs choose, `!glob` drops, `+path` keeps, and `-path` drops even so."""
    if not patterns:
        return lambda path: True
    exact = {
        sign: {absolute(each[1:], base) for each in patterns if each.startswith(sign)}
        for sign in "+-"
    }

    def matcher(glob: str) -> Callable[[str], object]:
        if "/" not in glob:
            return glob_matcher(glob)
        literal_base = re.sub(r"[*?[]", r"\\\g<0>", base)
        matches = glob_matcher(absolute(glob, literal_base))
        return lambda path: matches(path.lstrip("/"))

    try:
        chosen = [matcher(each) for each in patterns if not each.startswith(_OVERRIDES)]
        dropped = [matcher(each[1:]) for each in patterns if each.startswith("!")]
    except OSError as error:
        raise SetupError(f"A pattern for {base} cannot be used. {error.strerror}.") from None

    def selects(path: str) -> bool:
        names = [path, os.path.dirname(path)] if is_skill_file(path) else [path]
        if not exact["-"].isdisjoint(names):
            return False
        is_chosen = not chosen or any(matches(name) for matches in chosen for name in names)
        is_dropped = any(matches(name) for matches in dropped for name in names)
        return (is_chosen and not is_dropped) or not exact["+"].isdisjoint(names)

    return selects

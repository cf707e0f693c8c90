"""Finds the extensions, and reads their code once: what runs is what was read here."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pinfold.errors import SetupError
from pinfold.harness import files
from pinfold.harness.commands import Scope
from pinfold.harness.extensions.entry_points import entry_points
from pinfold.harness.project import Project
from pinfold.harness.settings import Settings
from pinfold.isolation.paths import BULK, is_within, scan, walk

ENTRY_POINT = "pinfold.extensions"
MAX_BYTES = 16 << 20
_JAVASCRIPT = (".ts", ".js", ".mts", ".mjs")
_JAVASCRIPT_FOLDER = ("index.ts", "index.js", "package.json")

Setup = Callable[[Any], object]


class ExtensionChoice(NamedTuple):
    """What the user asked for on this run, by flags or through the SDK."""

    given: Sequence[Path | Setup] = ()
    discover: bool = True
    flags: Mapping[str, bool | str] = {}
    """The values of the extensions' own flags."""
    taken_flags: Collection[str] = ()
    """The names that the command itself uses."""


class Source(NamedTuple):
    name: str
    scope: Scope
    path: Path | None = None
    """A file, or a package's folder."""
    code: Mapping[Path, bytes] = {}
    """It, and all that it can import relatively."""
    entry: str | Setup | None = None
    """In place of a path: an entry point's `module:function`, or the function itself."""
    package: str | None = None


class Finder:
    """Collects sources in load order. A path that is added twice counts once."""

    def __init__(self, workspace: Path) -> None:
        self.sources: list[Source] = []
        self.users_paths: list[Path] = []
        """Where every run looks, with no question asked."""
        self.workspace = workspace
        self.packages: set[str] = set()
        self._seen: set[str] = set()
        self.javascript: list[str] = []
        self._no_package: dict[Path, None] = {}

    def add(
        self,
        path: Path,
        scope: Scope,
        *,
        package: str | None = None,
        hashed: Mapping[Path, bytes] | None = None,
        without: Sequence[str] = (),
    ) -> None:
        """Take a file, a package, or a folder of them, but none that matches a glob in `without`.

        With `hashed`, code comes from there alone, and never from the disk.
        """
        if scope == "user":
            self.users_paths.append(path)
        for found in self._extensions_at(path):
            real = os.path.realpath(found)
            names = (str(found), found.name)
            if real in self._seen or any(fnmatchcase(n, glob) for glob in without for n in names):
                continue
            self._seen.add(real)
            code = self._read(found) if hashed is None else _among(hashed, found)
            self.sources.append(Source(found.stem, scope, found, code, package=package))

    def remarks(self) -> Iterator[str]:
        """What looks like an extension, and does not load."""
        if self.javascript:
            yield f"Skipped extensions that are not Python: {', '.join(self.javascript)}."
        for folder in self._no_package:
            if not any(each.path and each.path.parent == folder for each in self.sources):
                yield f"Skipped {folder}: as an extension, it needs an __init__.py with `setup`."

    def _extensions_at(self, path: Path) -> Iterator[Path]:
        if not os.path.isdir(path) or os.path.lexists(path / "__init__.py"):
            candidates = [path]
        elif os.access(path, os.R_OK | os.X_OK):
            names = sorted(entry.name for entry in scan(path))
            candidates = [path / name for name in names if not name.startswith(("_", "."))]
        else:
            raise SetupError(f"Cannot read the extensions in {path}. Check its permissions.")
        for each in candidates:
            if each.suffix.lower() == ".py" or os.path.lexists(each / "__init__.py"):
                yield each
            elif each.suffix in _JAVASCRIPT or any(
                os.path.exists(each / name) for name in _JAVASCRIPT_FOLDER
            ):
                self.javascript.append(each.name)
            elif each == path or not os.path.exists(each):
                fault = "is no .py file or package" if os.path.exists(each) else "does not exist"
                raise SetupError(f"The extension {each} {fault}.")
            elif any(entry.name.endswith(".py") for entry in scan(each)):
                self._no_package[each] = None

    def _read(self, path: Path) -> dict[Path, bytes]:
        if os.path.isdir(path):
            entries = walk(path, BULK | {".venv"})
            paths = [Path(entry) for entry in entries if entry.name.endswith(".py")]
        else:
            paths = [path, *(Path(e) for e in scan(path.parent) if _is_helper(e.name))]
        try:
            return {each: files.read_bytes(each, self.workspace, MAX_BYTES) for each in paths}
        except OSError as error:
            raise SetupError(f"Cannot read {error.filename}. {error.strerror}.") from None


def user_sources(
    finder: Finder, cwd: Path, agent_dir: Path, settings: Settings, choice: ExtensionChoice
) -> None:
    """Those that need no trust, and so have a say in it."""
    for given in choice.given:
        if isinstance(given, Path):
            finder.add(cwd / given.expanduser(), "temporary")
        else:
            name = getattr(given, "__name__", "setup")
            finder.sources.append(Source(name, "temporary", entry=given))
    if not choice.discover:
        return
    paths, without = _configured(settings.extensions or (), agent_dir)
    for path in (*_present(agent_dir / "extensions"), *paths):
        finder.add(path, "user", without=without)
    for name, target in entry_points(ENTRY_POINT, finder.workspace):
        if not any(fnmatchcase(name, glob) for glob in without):
            finder.sources.append(Source(name, "user", entry=target))
    _of_packages(finder, "user", agent_dir, agent_dir, settings.packages)


def project_sources(finder: Finder, project: Project) -> None:
    """A trusted project's, from the bytes that its trust covers."""
    resources = project.resources
    folder = resources.config / "extensions"
    paths, without = _configured(project.own_setting("extensions") or (), resources.config)
    for path in (*[folder] * (folder in resources.present), *paths):
        finder.add(path, "project", hashed=resources.files, without=without)
    packages = project.own_setting("packages")
    _of_packages(finder, "project", resources.config, project.agent_dir, packages)


def _of_packages(
    finder: Finder, scope: Scope, base: Path, agent_dir: Path, listed: list[Any] | None
) -> None:
    if listed:
        from pinfold.harness.packages.entries import Shelf
        from pinfold.harness.packages.loading import add_extensions

        add_extensions(finder, Shelf(scope, base, agent_dir), listed)


def _present(path: Path) -> list[Path]:
    return [path] if os.path.lexists(path) else []


def _configured(entries: Iterable[str], base: Path) -> tuple[list[Path], list[str]]:
    """The paths in an `extensions` setting, and the globs that its `!` and `-` entries drop."""
    paths: list[Path] = []
    without: list[str] = []
    for entry in entries:
        text = entry[1:] if entry.startswith(("+", "-", "!")) else entry
        path = Path(os.path.normpath(base / os.path.expanduser(text)))
        if text.startswith("builtin:"):  # One of Pi's own.
            continue
        if entry.startswith(("-", "!")):
            without += [text, str(path)]
        elif "*" in text:
            paths += sorted(Path("/").glob(str(path.relative_to("/"))))
        else:
            paths.append(path)
    return paths, without


def _among(hashed: Mapping[Path, bytes], path: Path) -> dict[Path, bytes]:
    if path not in hashed and path / "__init__.py" not in hashed:
        raise SetupError(
            f"The project's extension {path} is not among the files that its trust covers, so a "
            "sandbox could have written it. Keep it, and what it links to, in .pinfold/extensions."
        )
    return {
        each: content
        for each, content in hashed.items()
        if (each.parent == path.parent and _is_helper(each.name)) or is_within(each, path)
    }


def _is_helper(name: str) -> bool:
    return name.startswith("_") and name.endswith(".py") and not name.startswith("__")

"""Runs an extension from the bytes that were read for it. No path is searched, no bytecode kept."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import count
from pathlib import Path
from types import ModuleType

from pinfold.harness.extensions.sources import Setup, Source

_numbers = count(1)


class Importer:
    """Gives each extension a package of its own, so names clash with nothing and reload afresh."""

    def __init__(self) -> None:
        self._roots: dict[str, Source] = {}
        self._code: dict[str, bytes] = {}

    def setup_of(self, source: Source) -> Setup:
        if callable(source.entry):
            return source.entry
        if source.entry:
            module_name, _, attribute = source.entry.partition(":")
        else:
            module_name, attribute = self._mount(source), ""
        setup: Setup | None = getattr(import_module(module_name), attribute or "setup", None)
        if not callable(setup):
            raise TypeError("It has no `def setup(pinfold):`. A helper's name starts with _.")
        return setup

    def forget(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for name in [name for name in sys.modules if name.partition(".")[0] in self._roots]:
            del sys.modules[name]

    def _mount(self, source: Source) -> str:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        root = f"pinfold_extension_{next(_numbers)}"
        self._roots[root] = source
        return f"{root}.{_module_name(source)}"

    # What Python's import system calls.

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        root, *parts = name.split(".")
        if (source := self._roots.get(root)) is None or source.path is None:
            return None
        if not parts:
            self._code[name] = b""
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        is_own = parts[0] == _module_name(source)
        place = source.path.joinpath(*parts[1:]) if is_own else source.path.parent.joinpath(*parts)
        file = _file_for(place, source.code)
        if file is None and not any(place in each.parents for each in source.code):
            return None
        # Its list of folders to search stays empty, so what is not in `code` is not found.
        is_package = file is None or file.name == "__init__.py"
        spec = ModuleSpec(name, self, origin=file and str(file), is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = file is not None
        self._code[name] = source.code[file] if file else b""
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = getattr(module, "__file__", module.__name__)
        exec(compile(self._code[module.__name__], file, "exec", dont_inherit=True), vars(module))


def _module_name(source: Source) -> str:
    return source.name.replace(".", "_")


def _file_for(place: Path, code: Mapping[Path, bytes]) -> Path | None:
    candidates = (place / "__init__.py", place.with_name(f"{place.name}.py"), place)
    return next((each for each in candidates if each in code), None)

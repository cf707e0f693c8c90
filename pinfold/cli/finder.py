"""A shorter way to the bytecode of a module inside a package.

A start imports hundreds of them, and Python's general search for each is a good part of the cost.
This reads the same file after the same check, and leaves any other case to Python.
"""

import marshal
import os
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER
from types import CodeType

_BYTECODE = f"{{}}/__pycache__/{{}}.{sys.implementation.cache_tag}.pyc"


def install() -> None:
    if not (sys.flags.optimize or sys.pycache_prefix):  # These move the bytecode.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


class _Finder:
    def __init__(self) -> None:
        self._plain_modules: dict[str, set[str]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if type(path) is not list or len(path) != 1:
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        if folder not in self._plain_modules:
            self._plain_modules[folder] = _plain_modules_in(folder)
        if stem not in self._plain_modules[folder]:
            return None
        loader = _Loader(name, f"{folder}/{stem}.py")
        spec = ModuleSpec(name, loader, origin=loader.path)
        spec.has_location, spec.cached = True, _BYTECODE.format(folder, stem)
        loader.cached = spec.cached
        return spec

    def invalidate_caches(self) -> None:
        self._plain_modules.clear()


class _Loader(SourceFileLoader):
    cached: str

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            source = os.stat(self.path)
            with open(self.cached, "rb", 0) as file:
                data = file.read()
        except OSError:
            return super().get_code(fullname)
        stamp = int(source.st_mtime) << 32 | source.st_size << 64
        if data[:16] == MAGIC_NUMBER + stamp.to_bytes(12, "little"):
            code: CodeType = marshal.loads(memoryview(data)[16:])
            if code.co_filename == self.path:
                return code
        return super().get_code(fullname)


def _plain_modules_in(folder: str) -> set[str]:
    """Those with a source file, and no package or compiled module of the same name."""
    try:
        files = os.listdir(folder)
    except OSError:
        return set()
    rivals = {file.partition(".")[0] for file in files if file.endswith(tuple(EXTENSION_SUFFIXES))}
    return {file[:-3] for file in files if file.endswith(".py")} - rivals - set(files)

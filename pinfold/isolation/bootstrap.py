"""Gets the worker's code into a sandbox that has only a Python."""

import marshal
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path

# Each module comes after those that it imports.
_MODULES = (
    *("codec", "wire", "reactor", "streams", "guard", "files", "lineage", "jobs"),
    *("provisions", "sockets", "operations", "main"),
)

# Bytecode spares the compiler's time, but only a Python of our own version can use it.
_LOADER = """\
import marshal, os, sys
from _frozen_importlib_external import MAGIC_NUMBER
def take(size):
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return data
magic, modules = marshal.loads(take(int(take(10))))
sys.modules["signal"] = __import__("_signal")  # The same, without the costly enums.
sys.modules["worker"] = type(sys)("worker")
for name, source, bytecode in modules:
    module = sys.modules[name] = type(sys)(name)
    module.__package__ = "worker"
    code = marshal.loads(bytecode) if magic == MAGIC_NUMBER else compile(source, name, "exec")
    exec(code, vars(module))
module.main()
"""

WORKER_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", _LOADER)
"""Start any Python 3.11 or newer with these, and give its stdin and stdout to the host."""


def worker_code() -> bytes:
    """The first bytes to send to such a Python."""
    return bundle(tuple(f"worker.{name}" for name in _MODULES))


@cache
def bundle(names: tuple[str, ...]) -> bytes:
    """Modules of this package for such a Python, which runs the `main` of the last."""
    modules = []
    for name in names:
        *folders, stem = name.removeprefix(f"{__package__}.").split(".")
        path = Path(__file__).parent.joinpath(*folders, f"{stem}.py")
        bytecode = SourceFileLoader(name, str(path)).get_code(name)
        modules.append((name, path.read_bytes(), marshal.dumps(bytecode)))
    # Version 2 of the format is one that every Python reads.
    data = marshal.dumps((MAGIC_NUMBER, modules), 2)
    return b"%10d" % len(data) + data

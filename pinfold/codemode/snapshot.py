"""Build the module that scripts start from: QuickJS, with the prelude already run."""

from contextlib import closing
from pathlib import Path

from pinfold.codemode.linker import link, with_memory
from pinfold.codemode.types import MIB
from pinfold.codemode.vm import Vm
from pinfold.codemode.wasmtime_api import Module

_GLUE = ("bridge.wat", "strings.wat")
_PRELUDE = (
    "builtins.js",
    "tools.js",
    "output.js",
    "store.js",
    "encoding.js",
    "clone.js",
    "main.js",
)
_NATIVES = "emit, halt, callSite, compile, encodeUtf8, decodeUtf8"


def build(quickjs: bytes) -> Module:
    """Takes a second or two. Each instance of the result shares its memory until it writes."""
    linked = link(quickjs, _joined(_GLUE))
    with closing(Module(linked, optimize=False)) as draft, closing(Vm(draft, 64 * MIB)) as vm:
        vm.call("create_context")
        vm.add_string(f'(function ({_NATIVES}) {{ "use strict";\n{_joined(_PRELUDE)}}})')
        vm.call("run_prelude")
        memory = bytes(vm.memory())
    return Module(with_memory(linked, memory))


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((Path(__file__).parent / "guest" / name).read_text("utf-8") for name in names)

"""Join our WebAssembly text to the QuickJS binary, as one module that imports nothing.

The binary exports no C API, but its name section names every function. We assemble our text
beside a stub for each of them, in the same order, so that `call $JS_Eval` gets the right index.
Then the real bodies go in place of the stubs. Imports stay stubs, which trap.

Our `$replace.NAME` takes the place of the engine's `NAME`, whose body moves to `$original.NAME`
if we declare that. Our `$memory.copy` and `$memory.fill` take the place of those instructions.
"""

from collections.abc import Iterable, Iterator

from pinfold.codemode.wasmtime_api import assemble

_MAGIC = b"\0asm\1\0\0\0"
_NAMES, _TYPES, _IMPORTS, _FUNCTIONS, _MEMORY, _ELEMENTS, _CODE, _DATA = 0, 1, 2, 3, 5, 9, 10, 11
_VALUE_TYPES = {0x7F: "i32", 0x7E: "i64", 0x7D: "f32", 0x7C: "f64"}
_I32_CONST, _CALL, _END = b"\x41", b"\x10", b"\x0b"
# In the pinned build these bytes occur only as instructions, so no decoding is needed.
_BULK_INSTRUCTIONS = {b"\xfc\x0a\0\0": "memory.copy", b"\xfc\x0b\0": "memory.fill"}
_PAGE_BYTES = 65536


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def number(self) -> int:
        value = shift = 0
        while True:
            byte = self._data[self._at]
            self._at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def sized(self) -> bytes:
        size = self.number()
        self._at += size
        return self._data[self._at - size : self._at]

    def items(self) -> range:
        return range(self.number())

    def sections(self) -> Iterator[tuple[int, bytes]]:
        while self._at < len(self._data):
            yield self.number(), self.sized()

    def rest(self) -> bytes:
        return self._data[self._at :]


def _number(value: int) -> bytes:
    """LEB128 that reads the same whether the format wants it signed or not."""
    return bytes([value]) if value < 0x40 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _parse(module: bytes) -> dict[int, bytes]:
    """The sections by id. Of the custom ones, which all have id 0, only the names."""
    sections = _Reader(module.removeprefix(_MAGIC)).sections()
    return {kind: data for kind, data in sections if kind or data.startswith(b"\4name")}


def _write(sections: dict[int, bytes]) -> bytes:
    kinds = sorted(sections.keys() - {_NAMES})
    return _MAGIC + b"".join(bytes([kind]) + _sized(sections[kind]) for kind in kinds)


def _function_indices(sections: dict[int, bytes]) -> dict[str, int]:
    names = _Reader(sections[_NAMES])
    names.sized()
    functions = _Reader(dict(names.sections())[1])
    pairs = ((functions.number(), functions.sized().decode()) for _ in functions.items())
    return {name: index for index, name in pairs}


def _bodies(sections: dict[int, bytes]) -> list[bytes]:
    code = _Reader(sections[_CODE])
    return [code.sized() for _ in code.items()]


def _stubs(engine: dict[int, bytes]) -> Iterable[str]:
    types = _Reader(engine[_TYPES])
    for _ in types.items():
        types.number()
        takes, gives = (" ".join(_VALUE_TYPES[kind] for kind in types.sized()) for _ in range(2))
        yield f"(type (func (param {takes}) (result {gives})))"

    signatures = []
    imports, functions = _Reader(engine[_IMPORTS]), _Reader(engine[_FUNCTIONS])
    for _ in imports.items():
        _module, _name, _kind = imports.sized(), imports.sized(), imports.number()
        signatures.append(imports.number())
    signatures += [functions.number() for _ in functions.items()]
    names = {index: f"${name}" for name, index in _function_indices(engine).items()}
    for index, signature in enumerate(signatures):
        yield f"(func {names.get(index, '')} (type {signature}) unreachable)"


def link(engine_module: bytes, text: str) -> bytes:
    """The engine with the module fields in `text`, which declare its memory, table and globals."""
    engine = _parse(engine_module)
    linked = _parse(assemble("\n".join(["(module", *_stubs(engine), text, ")"])))

    bodies, real = _bodies(linked), _bodies(engine)
    first = _Reader(engine[_IMPORTS]).number()
    indices = _function_indices(linked)
    for instruction, name in _BULK_INSTRUCTIONS.items():
        real = [body.replace(instruction, _CALL + _number(indices[name])) for body in real]
    bodies[first : first + len(real)] = real
    for name, index in indices.items():
        if name.startswith("replace."):
            target = name.removeprefix("replace.")
            if original := indices.get(f"original.{target}"):
                bodies[original] = bodies[indices[target]]
            bodies[indices[target]] = bodies[index]
    linked[_CODE] = _number(len(bodies)) + b"".join(map(_sized, bodies))

    theirs, ours = _Reader(engine[_ELEMENTS]), _Reader(linked[_ELEMENTS])
    linked[_ELEMENTS] = _number(theirs.number() + ours.number()) + theirs.rest() + ours.rest()
    linked[_DATA] = engine[_DATA]
    return _write(linked)


def with_memory(module: bytes, memory: bytes) -> bytes:
    """`module`, changed so that each instance starts with a copy of `memory`."""
    sections = _parse(module)
    sections[_MEMORY] = b"\1\0" + _number(len(memory) // _PAGE_BYTES)
    sections[_DATA] = b"\1\0" + _I32_CONST + _number(0) + _END + _sized(memory.rstrip(b"\0"))
    return _write(sections)

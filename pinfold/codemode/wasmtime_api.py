"""The little of wasmtime's C API that we need, called through ctypes.

The `wasmtime` package supplies the library, but we do not import it: that would take longer than
a hundred scripts, and its `Func` is ten times slower a call and cannot be suspended. The layouts
here belong to the version that pyproject.toml pins. Nothing else in Pinfold touches ctypes.
"""

import ctypes
import functools
import importlib.util
from ctypes import byref, c_bool, c_char, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# QuickJS measures only the stack that it keeps in linear memory. Its deepest recursions use
# about 32 times as much native stack. The space is reserved, not committed.
_NATIVE_STACK_BYTES = 64 * 1024 * 1024
_HOST_STACK_BYTES = 1024 * 1024
_ADDRESS_SPACE = 1 << 32
_EXTERN_PAYLOAD = 8  # a wasmtime_extern_t is a kind, then the function or memory
_RELEASE_BYTES = 8 * 1024 * 1024
_MADV_DONTNEED = 4
_NONE = c_size_t(0)


class WasmError(Exception):
    """Wasmtime refused something, or the code that it ran trapped."""


class _Pointer(c_void_p):
    """ctypes turns a plain `c_void_p` result into an int, and passes an int on as 32 bits."""


class _Bytes(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("data", c_void_p))


_RESULTS = {
    "wasm_config_new": _Pointer,
    "wasm_engine_new_with_config": _Pointer,
    "wasmtime_call_future_delete": None,
    "wasmtime_call_future_poll": c_bool,
    "wasmtime_context_epoch_deadline_async_yield_and_update": None,
    "wasmtime_func_call_async": _Pointer,
    "wasmtime_instance_export_get": c_bool,
    "wasmtime_instance_new": _Pointer,
    "wasmtime_memory_data": c_size_t,
    "wasmtime_memory_data_size": c_size_t,
    "wasmtime_module_deserialize": _Pointer,
    "wasmtime_module_new": _Pointer,
    "wasmtime_module_serialize": _Pointer,
    "wasmtime_store_context": _Pointer,
    "wasmtime_store_new": _Pointer,
    "wasmtime_wat2wasm": _Pointer,
}


@functools.cache
def library_path() -> Path:
    """The shared library inside the `wasmtime` package."""
    spec = importlib.util.find_spec("wasmtime")
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        for path in Path(folder).glob("*/_libwasmtime.*"):
            return path
    raise WasmError("the wasmtime package is missing; reinstall Pinfold")


@functools.cache
def _library(loader: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    """Through `PyDLL`, calls keep the GIL, which is cheaper for the shortest."""
    library = loader(str(library_path()))
    for name, result in _RESULTS.items():
        getattr(library, name).restype = result
    return library


def _take(vector: _Bytes) -> bytes:
    data = ctypes.string_at(vector.data, vector.size)
    _library().wasm_byte_vec_delete(byref(vector))
    return data


def _check(failure: _Pointer, kind: str = "wasmtime_error") -> None:
    """Raise an error or a `wasm_trap`, unless it is null. Its last line names the cause."""
    if failure:
        message = _Bytes()
        getattr(_library(), f"{kind}_message")(failure, byref(message))
        getattr(_library(), f"{kind}_delete")(failure)
        raise WasmError(
            _take(message).decode(errors="replace").strip("\0\n").split("\n")[-1].strip()
        )


def assemble(text: str) -> bytes:
    """WebAssembly text as a binary module."""
    source, binary = text.encode(), _Bytes()
    _check(_library().wasmtime_wat2wasm(source, c_size_t(len(source)), byref(binary)))
    return _take(binary)


class Module:
    """Native code for one WebAssembly module that imports nothing, with an engine of its own."""

    def __init__(self, data: bytes, *, precompiled: bool = False, optimize: bool = True) -> None:
        """Compile `data`. If `precompiled`, it came from `serialize` and is run unchecked."""
        self._api = api = _library()
        config = api.wasm_config_new()
        api.wasmtime_config_epoch_interruption_set(config, True)
        api.wasmtime_config_max_wasm_stack_set(config, c_size_t(_NATIVE_STACK_BYTES))
        fiber_bytes = c_size_t(_NATIVE_STACK_BYTES + _HOST_STACK_BYTES)
        api.wasmtime_config_async_stack_size_set(config, fiber_bytes)
        api.wasmtime_config_memory_reservation_set(config, c_uint64(_ADDRESS_SPACE))
        api.wasmtime_config_memory_may_move_set(config, False)
        api.wasmtime_config_native_unwind_info_set(config, False)
        api.wasmtime_config_macos_use_mach_ports_set(config, False)  # they do not survive fork
        api.wasmtime_config_cranelift_opt_level_set(config, c_uint8(optimize))
        self.engine = api.wasm_engine_new_with_config(config)
        self.pointer = _Pointer()
        make = api.wasmtime_module_deserialize if precompiled else api.wasmtime_module_new
        _check(make(self.engine, data, c_size_t(len(data)), byref(self.pointer)))

    def serialize(self) -> bytes:
        data = _Bytes()
        _check(self._api.wasmtime_module_serialize(self.pointer, byref(data)))
        return _take(data)

    def tick(self) -> None:
        """Make every running call return from `Instance.run`. Safe from any thread."""
        _library(ctypes.PyDLL).wasmtime_engine_increment_epoch(self.engine)

    def close(self) -> None:
        self._api.wasmtime_module_delete(self.pointer)
        self._api.wasm_engine_delete(self.engine)


class Instance:
    """A module's memory, and at most one call in progress, on a stack of its own.

    Any thread may use it, but only one at a time. Exported functions take and return nothing.
    """

    def __init__(self, module: Module, memory_bytes: int) -> None:
        self._api = api = _library()
        self._store = api.wasmtime_store_new(module.engine, None, None)
        self._context = api.wasmtime_store_context(self._store)
        self._call: _Pointer | None = None
        self._trap, self._error = _Pointer(), _Pointer()
        self._begin_call = _library(ctypes.PyDLL).wasmtime_func_call_async
        self._poll_call = api.wasmtime_call_future_poll
        self._end_call = _library(ctypes.PyDLL).wasmtime_call_future_delete
        self._handle = byref((c_uint64 * 2)())
        limit, default = c_int64(min(memory_bytes, _ADDRESS_SPACE)), c_int64(-1)
        api.wasmtime_store_limiter(self._store, limit, default, default, default, default)
        api.wasmtime_context_set_epoch_deadline(self._context, c_uint64(_ADDRESS_SPACE))
        try:
            _check(
                api.wasmtime_instance_new(
                    self._context, module.pointer, None, _NONE, self._handle, byref(self._trap)
                )
            )
            _check(self._trap, "wasm_trap")
        except WasmError:
            api.wasmtime_store_delete(self._store)
            raise
        api.wasmtime_context_set_epoch_deadline(self._context, c_uint64(1))
        api.wasmtime_context_epoch_deadline_async_yield_and_update(self._context, c_uint64(1))
        self._memory = self._export("memory")
        self._base = api.wasmtime_memory_data(self._context, self._memory)
        self._reserved = memoryview(_address_space().from_address(self._base)).cast("B")

    def _export(self, name: str) -> Any:
        item = (c_uint64 * 4)()
        if not self._api.wasmtime_instance_export_get(
            self._context, self._handle, name.encode(), c_size_t(len(name)), item
        ):
            raise WasmError(f"the module does not export {name}")
        return byref(item, _EXTERN_PAYLOAD)

    def memory(self) -> memoryview:
        """The linear memory at its present size. Valid until `close`: it grows, but stays put."""
        return self._reserved[: self._api.wasmtime_memory_data_size(self._context, self._memory)]

    def function(self, name: str) -> Any:
        """An export, ready for `run`."""
        failures = byref(self._trap), byref(self._error)
        return (self._context, self._export(name), None, None, None, None, *failures)

    def run(self, function: Any) -> bool:
        """Run `function`, without the GIL, until it returns (True) or the module ticks (False).

        After False, the next `run` carries on with the same call.
        """
        call = self._call
        if call is None:
            call = self._call = self._begin_call(*function)
        if not self._poll_call(call):
            return False
        self._call = None
        self._end_call(call)
        if self._trap or self._error:
            _check(self._trap, "wasm_trap")
            _check(self._error)
        return True

    def close(self) -> None:
        """Abandon any call in progress and free everything."""
        if self._call is not None:
            self._end_call(self._call)
        # Unmapping much memory at once stalls every other thread that maps any.
        size = len(self.memory())
        for start in range(_RELEASE_BYTES, size, _RELEASE_BYTES):
            piece = c_void_p(self._base + start), c_size_t(min(_RELEASE_BYTES, size - start))
            self._api.madvise(*piece, _MADV_DONTNEED)  # libc's, found through the library
        self._api.wasmtime_store_delete(self._store)


@functools.cache
def _address_space() -> Any:
    return c_char * _ADDRESS_SPACE

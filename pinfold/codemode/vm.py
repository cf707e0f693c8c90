"""One fresh QuickJS VM: the host's side of guest/bridge.wat.

All that is read from the VM's memory is untrusted. Every access goes through a view of the memory
at its true size, so a wild address is an error here, never a crash.
"""

import os
import struct
import time
from collections.abc import Iterator, Sequence

from pinfold.codemode.wasmtime_api import Instance, Module, WasmError

# Addresses that bridge.wat explains.
_CLOCKS, _BATCH, _NEW_STRING, _OUT_OF_MEMORY, _SMALL_BATCHES = 16, 32, 48, 52, 56
_SMALL_BATCH_BYTES = 32768
_WIDE = 1 << 31

_WORD = struct.Struct("<I")
_TWO_WORDS = struct.Struct("<II")
_TWO_TIMES = struct.Struct("<dd")
_BATCH_AND_OUTBOX = struct.Struct("<4xIII")
_MESSAGE = struct.Struct("<IIII4x")


class Vm:
    """Use it from one thread at a time, and `close` it. Raises `WasmError` once it is broken."""

    def __init__(self, module: Module, memory_bytes: int) -> None:
        self._instance = Instance(module, memory_bytes)
        self._memory = self._instance.memory()
        self._step = self._instance.function("step")
        self._new_string = self._instance.function("new_string")
        self._born = time.perf_counter()
        self._messages_read = 0
        self._small_batches, random_state = _TWO_WORDS.unpack_from(self._memory, _SMALL_BATCHES)
        if random_state:  # or else every script would repeat the snapshot's numbers
            self._memory[random_state : random_state + 8] = os.urandom(8)

    def call(self, export: str) -> None:
        """Run an export to its end, however long that takes."""
        self._finish(self._instance.function(export))

    def _finish(self, function: object) -> None:
        while not self._instance.run(function):
            pass

    def add_string(self, text: str) -> int:
        """Make `text` a string in the VM, for the next call, and return its address.

        QuickJS keeps strings as Latin-1 or UTF-16, so nothing is decoded on the other side, and
        lone surrogates arrive as they are.
        """
        try:
            data, shape = text.encode("latin-1"), len(text)
        except UnicodeEncodeError:
            data = text.encode("utf-16-le", "surrogatepass")
            shape = len(data) // 2 | _WIDE
        _WORD.pack_into(self._memory, _NEW_STRING, min(shape, 0xFFFF_FFFF))
        self._finish(self._new_string)
        address: int = _WORD.unpack_from(self._memory, _NEW_STRING)[0]
        self._span(address, len(data))[:] = data
        return address

    def deliver(self, batch: str, strings: Sequence[str]) -> None:
        """Begin a step, which `poll` runs. `batch` is JSON in ASCII."""
        for text in strings:
            self.add_string(text)
        if len(batch) < _SMALL_BATCH_BYTES:
            address = self._small_batches
            self._memory[address : address + len(batch) + 1] = batch.encode() + b"\0"
        else:
            address = self.add_string(batch)
        _TWO_WORDS.pack_into(self._memory, _BATCH, address, len(batch))
        self._messages_read = 0

    def poll(self, now: float) -> bool:
        """Run the step until it ends (True) or for one tick. `now` is the `perf_counter`."""
        _TWO_TIMES.pack_into(self._memory, _CLOCKS, time.time(), now - self._born)
        return self._instance.run(self._step)

    def has_messages(self) -> bool:
        undelivered, _, count = _BATCH_AND_OUTBOX.unpack_from(self._memory, _BATCH)
        return not undelivered and count > self._messages_read

    def messages(self, longest: Sequence[int]) -> Iterator[tuple[int, int, str]]:
        """What the script has sent since the last look, as `(kind, number, text)`.

        It works in the middle of a step, and after a trap. A text is cut to `longest[kind]`, so
        that one too large to accept is not even copied.
        """
        undelivered, outbox, count = _BATCH_AND_OUTBOX.unpack_from(self._memory, _BATCH)
        first = self._messages_read
        if undelivered or count <= first:
            return
        self._messages_read = count
        unread = self._span(outbox + first * _MESSAGE.size, (count - first) * _MESSAGE.size)
        for kind, number, address, shape in _MESSAGE.iter_unpack(unread):
            if kind >= len(longest):
                raise WasmError("it sent an unknown kind of message")
            if shape < _WIDE:
                yield kind, number, str(self._span(address, min(shape, longest[kind])), "latin-1")
            else:
                units = self._span(address, min(shape - _WIDE, longest[kind]) * 2)
                yield kind, number, str(units, "utf-16-le", "surrogatepass")

    def _span(self, address: int, size: int) -> memoryview:
        if address + size > len(self._memory) and address + size > len(self.memory()):
            raise WasmError("it pointed outside its memory")
        return self._memory[address : address + size]

    def memory(self) -> memoryview:
        self._memory = self._instance.memory()
        return self._memory

    @property
    def out_of_memory(self) -> bool:
        return self._memory[_OUT_OF_MEMORY] != 0

    def close(self) -> None:
        self._memory = memoryview(b"")
        self._instance.close()

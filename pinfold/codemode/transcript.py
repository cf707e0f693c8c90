"""What a script has said so far: its output, its store writes and how it ended.

The VM is untrusted, so each message is checked for size and shape before it is kept.
"""

import re

from pinfold.codemode import wire
from pinfold.codemode.source import Script
from pinfold.codemode.types import (
    JSON,
    ImageOutput,
    Limits,
    ScriptError,
    StoreWrites,
    TextOutput,
)

_ADVICE = "Print a summary, or write the data to a file with a tool."


class Transcript:
    def __init__(self, script: Script, limits: Limits) -> None:
        self.output: list[TextOutput | ImageOutput] = []
        self.store_writes = StoreWrites()
        self.ended = False
        self.error: ScriptError | None = None
        self.value: JSON = None
        self.has_value = False
        self.calls_never_started = 0
        self._script = script
        self._limits = limits
        self._output_chars = 0
        self._store_chars = 0

    def fail(self, error: ScriptError) -> None:
        self.ended, self.error = True, error

    def add(self, kind: int, number: int, text: str) -> None:
        """Take any message but a call. Raises `ProtocolError` if it is malformed."""
        if kind == wire.TEXT or kind == wire.CONSOLE:
            self._print(TextOutput(text, kind == wire.CONSOLE), len(text))
        elif kind == wire.IMAGE:
            if number >= len(wire.IMAGE_TYPES) or not re.fullmatch(r"[A-Za-z0-9+/]++={0,2}", text):
                raise wire.ProtocolError("a malformed image")
            self._print(ImageOutput(text, wire.IMAGE_TYPES[number]), len(text))
        elif kind == wire.STORE:
            self._store(text)
        elif kind == wire.RETURN:
            self.calls_never_started = number
            self._return(text)
        else:
            self._throw(text)

    def _print(self, item: TextOutput | ImageOutput, chars: int) -> None:
        self._output_chars += chars
        if self._output_chars > self._limits.output_chars:
            self._refuse(f"output passed its limit of {self._limits.output_chars:,} characters")
        elif len(self.output) >= self._limits.output_items:
            self._refuse(f"output passed its limit of {self._limits.output_items:,} items")
        else:
            self.output.append(item)

    def _refuse(self, what: str) -> None:
        self.fail(ScriptError("script", f"RangeError: The script's {what}. {_ADVICE}"))

    def _return(self, text: str) -> None:
        self.ended = True
        if len(text) > self._limits.output_chars:
            self._refuse(f"result is over the limit of {self._limits.output_chars:,} characters")
        elif text:
            try:
                self.value, self.has_value = wire.from_json(text), True
            except ValueError as error:
                self._refuse(f"result is refused: {error}")

    def _store(self, text: str) -> None:
        self._store_chars += len(text)
        try:
            if self._store_chars > wire.STORE_WRITES_CHARS:
                raise ValueError("there are too many")
            write = wire.from_json(text)
        except ValueError as error:
            self._refuse(f"store writes are refused: {error}")
            return
        match write:
            case [str(key), value]:
                self.store_writes.set[key] = value
            case [str(key)]:
                self.store_writes.delete.append(key)
            case _:
                raise wire.ProtocolError("a malformed store write")

    def _throw(self, text: str) -> None:
        try:
            thrown = wire.from_json(text)
        except ValueError:
            thrown = None
        match thrown:
            case [str(message), str(stack)]:
                self.fail(self._script.explain(message, stack))
            case _:
                raise wire.ProtocolError("a malformed error")

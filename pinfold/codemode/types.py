"""What goes into a run and what comes out of it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

JSON: TypeAlias = Any
"""None, a bool, a number, a string, or lists and string-keyed dicts of them."""

ToolFunction: TypeAlias = Callable[[Any], Awaitable[JSON]]
ErrorKind: TypeAlias = Literal["script", "timeout", "aborted", "sandbox"]
CallStatus: TypeAlias = Literal["ok", "error", "cancelled"]

MIB = 1024 * 1024


@dataclass(frozen=True, slots=True)
class ScriptTool:
    """An async function that scripts can call, and what a model is told about it.

    `call` gets the script's one argument, or `{}` if there is none. If it raises, the script's
    promise rejects with an `Error` of the same message. The schemas only shape the declarations:
    nothing is validated against them.
    """

    call: ToolFunction
    description: str = ""
    input_schema: Mapping[str, Any] | None = None
    output_schema: Mapping[str, Any] | None = None


Tools: TypeAlias = Mapping[str, ToolFunction | ScriptTool]


@dataclass(frozen=True, slots=True)
class LateTools:
    """Tools that may come into being while a script runs.

    A call to an unknown name that starts with `prefix`, in any letter case, becomes
    `call(name, args)`.
    """

    prefix: str
    call: Callable[[str, Any], Awaitable[JSON]]


def described(tools: Tools) -> dict[str, ScriptTool]:
    """The tools with each bare function wrapped."""
    return {
        name: tool if isinstance(tool, ScriptTool) else ScriptTool(tool)
        for name, tool in tools.items()
    }


@dataclass(frozen=True, slots=True)
class Limits:
    """What one script may use."""

    memory_bytes: int = 256 * MIB
    """The whole memory of the VM."""
    compute_seconds: float = 30
    """The script's own computing. Time spent waiting for tools is not counted."""
    calls_in_flight: int = 64
    """Further calls wait inside the VM, and start in the order that they were made."""
    calls: int = 1_000_000
    """All the calls of one script."""
    output_chars: int = 16 * MIB
    """Text and base64 image data together; and, apart from them, the returned value as JSON."""
    output_items: int = 100_000

    def __post_init__(self) -> None:
        for name in self.__slots__:
            if not getattr(self, name) > 0:
                raise ValueError(f"Limits.{name} must be above 0, not {getattr(self, name)!r}")
        if self.memory_bytes < 4 * MIB:
            raise ValueError(f"Limits.memory_bytes must be 4 MiB or more, not {self.memory_bytes}")


@dataclass(frozen=True, slots=True)
class TextOutput:
    """What one call of `text`, or of a `console` method, printed."""

    text: str
    console: bool = False


@dataclass(frozen=True, slots=True)
class ImageOutput:
    """What one call of `image` showed. `data` is base64."""

    data: str
    mime_type: str


@dataclass(frozen=True, slots=True)
class ScriptError:
    """Why a script failed.

    `message` is complete by itself, such as `TypeError: x is not a function`. `stack` is that
    message followed by frames like `at f (codemode.js:2:31)`, or None if no line is known.
    """

    kind: ErrorKind
    message: str
    stack: str | None = None


@dataclass(slots=True)
class Call:
    """The record of a tool call that was started.

    Records must stay small, so `args` is a short note in place of very large arguments, and
    `error` is cut.
    """

    name: str
    args: JSON
    status: CallStatus = "cancelled"
    duration_ms: float = 0.0
    error: str | None = None


@dataclass(frozen=True, slots=True)
class StoreWrites:
    """What a successful script changed with `store`. False when it changed nothing."""

    set: dict[str, JSON] = field(default_factory=dict)
    delete: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.set or self.delete)


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """How a script ended. A failed one keeps its output and calls, but writes no store."""

    value: JSON = None
    has_value: bool = False
    """False when the script returned `undefined`, which `value` cannot tell from `null`."""
    output: list[TextOutput | ImageOutput] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    error: ScriptError | None = None
    warning: str | None = None
    """Set when a script succeeded without seeing the end of some calls. Show it with the output."""
    store_writes: StoreWrites = field(default_factory=StoreWrites)
    max_output_tokens: int | None = None
    """From the script's `// @options:` line. The caller applies it."""
    wall_seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return self.error is None

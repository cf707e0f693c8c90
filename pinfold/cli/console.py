"""Results go to stdout and all else to stderr. A terminal never gets control sequences."""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from pinfold.isolation import Notice

_COLOURS = r"\x1b\[[0-9;:]{0,64}[mK]"
# Without its first character the rest of a sequence is harmless, and stays there to be seen.
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"

_reserved: list[BinaryIO] = []


@contextmanager
def results_only() -> Iterator[None]:
    """Keep stdout for `show`. What extensions and their programs print goes to stderr."""
    (original := sys.stdout).flush()
    with open(os.dup(1), "wb") as stdout, redirect_stdout(sys.stderr):
        _reserved.append(stdout)
        os.dup2(2, 1)
        try:
            yield
        finally:
            with suppress(OSError):
                original.flush()  # Somebody may have kept hold of it.
            os.dup2(_reserved.pop().fileno(), 1)


def printable(text: str) -> str:
    """The text without colours, and with other controls than tab and newline spelt out."""
    text = re.sub(_COLOURS, "", text).replace("\r\n", "\n")
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def show(text: str) -> None:
    """Print a result. Into a file or a pipe it goes as it is."""
    _write_line(printable(text) if _stdout().isatty() else text)


def show_json(record: Any) -> None:
    """Print one line of JSON. It is ASCII, so no reader can split it or take it for a control."""
    _write_line(json.dumps(record, separators=(",", ":"), default=str))


def tell(text: str) -> None:
    """Print to stderr, if anyone is still reading."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def show_notice(notice: "Notice") -> None:
    tell(f"pinfold: {notice.message}")


def can_ask() -> bool:
    """Whether a person is there to answer a question."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str) -> str:
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    # Waiting here holds up the event loop, so Ctrl-C cannot be left to it.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return sys.stdin.readline().strip()
    finally:
        signal.signal(signal.SIGINT, handler)


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def _write_line(text: str) -> None:
    # A script reads a byte that is not UTF-8 as a lone surrogate. Any other has no encoding.
    text = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text) if not text.isascii() else text
    _stdout().write(f"{text}\n".encode(errors="surrogateescape"))
    _stdout().flush()


def _stdout() -> BinaryIO:
    return _reserved[-1] if _reserved else sys.stdout.buffer

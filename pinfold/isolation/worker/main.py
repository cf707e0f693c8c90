"""Reads frames from the host and acts on them, until the host goes away."""

from __future__ import annotations

import errno
import os
import signal
import sys

from . import wire
from .operations import Operations
from .streams import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Worker:
    def __init__(self) -> None:
        self._host = Host(sys.stdout.fileno())
        self._operations = Operations(self._host)
        self._parser = wire.FrameParser()

    def serve(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        self._host.reactor.when_readable(sys.stdin.fileno(), self._receive)
        try:
            while True:
                self._host.step()
        finally:
            self._operations.tear_down()

    def _receive(self) -> None:
        try:
            data = os.read(sys.stdin.fileno(), wire.CHUNK)
        except ConnectionError:
            data = b""
        if not data:
            raise SystemExit
        for kind, number, fields, payload in self._parser.feed(data):
            if kind == wire.REQUEST:
                self._answer(number, fields, payload)
            else:
                self._steer_stream(kind, number, fields, payload)

    def _answer(self, number: int, fields: dict[str, Any], payload: bytes) -> None:
        operation = getattr(self._operations, fields.pop("op"))
        try:
            result = operation(**fields, payload=payload) if payload else operation(**fields)
        except OSError as error:
            # Name the path as it was asked for, not the draft or the link's target.
            error.filename = fields.get("path", error.filename)
            self._host.fail(number, error)
        except ValueError as error:  # A NUL or a stray surrogate, in a path or an argument.
            self._host.fail(number, OSError(errno.EINVAL, f"Invalid argument ({error})"))
        else:
            if isinstance(result, bytes):
                self._host.send(wire.REPLY, number, None, result)
            elif "stdout" in fields and fields["stdin"] is None:  # The host will only listen.
                self._host.send_soon(wire.REPLY, number, result)
            else:
                self._host.send(wire.REPLY, number, result)

    def _steer_stream(self, kind: int, number: int, fields: Any, payload: bytes) -> None:
        """A stream may have closed here while the frame was on its way."""
        if kind in (wire.DATA, wire.END) and (sink := self._host.sinks.get(number)):
            if kind == wire.DATA:
                sink.write(payload)
            else:
                sink.end()
        elif kind in (wire.ACK, wire.STOP) and (source := self._host.sources.get(number)):
            if kind == wire.ACK:
                source.acknowledge(fields)
            else:
                source.stop()


def main() -> None:
    try:
        Worker().serve()
    except SystemExit as leaving:
        # The host waits for this exit, and the interpreter has nothing left to tidy.
        os._exit(leaving.code if isinstance(leaving.code, int) else 0)

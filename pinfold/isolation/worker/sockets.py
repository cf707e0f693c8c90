"""Joins TCP connections on the sandbox's loopback to streams of the host's.

The host names every listener and stream, and asks for each connection. So nothing inside can
open more of them than the host has room for.
"""

from __future__ import annotations

import errno
import os

from . import wire
from .streams import Host, Sink, Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket

BACKLOG = 1024


class Sockets:
    """`accept` and `connect` return at once, and answer to `ticket` when they are done.

    This is written on `_socket`, since `socket` would add a tenth to the worker's start.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._listeners: dict[int, socket] = {}

    def listen(self, listener: int, address: str, port: int) -> int:
        server = _new_socket(address)
        server.bind((address, port))
        server.listen(BACKLOG)
        self._listeners[listener] = server
        return int(server.getsockname()[1])

    def accept(self, listener: int, ticket: int, source: int, sink: int) -> None:
        server = self._listeners[listener]

        def take() -> None:
            self._host.reactor.forget(server.fileno())
            try:
                fd, _ = server._accept()  # type: ignore[attr-defined]
                self._join(fd, ticket, source, sink)
            except OSError as error:
                self._host.fail(ticket, error)

        self._host.reactor.when_readable(server.fileno(), take)

    def connect(self, address: str, port: int, ticket: int, source: int, sink: int) -> None:
        import _socket

        client = _new_socket(address)

        def finish() -> None:
            self._host.reactor.forget(client.fileno())
            try:
                if code := client.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
                    raise OSError(code, os.strerror(code))
                self._join(client.detach(), ticket, source, sink)
            except OSError as error:
                client.close()
                self._host.fail(ticket, error)

        if (code := client.connect_ex((address, port))) not in (0, errno.EINPROGRESS):
            client.close()
            raise OSError(code, os.strerror(code))
        self._host.reactor.when_writable(client.fileno(), finish)

    def _join(self, fd: int, ticket: int, source: int, sink: int) -> None:
        import _socket

        # The reactor has one callback for a descriptor, so each direction gets its own.
        writing = _socket.socket(fileno=fd)
        writing.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)

        def end_writing() -> None:
            try:
                writing.shutdown(_socket.SHUT_WR)
            except OSError:  # The other end has gone.
                return
            finally:
                writing.close()

        Source(self._host, source, os.dup(fd))
        Sink(self._host, sink, fd, end_writing)
        self._host.send(wire.REPLY, ticket)


def _new_socket(address: str) -> socket:
    import _socket

    made = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    made.setblocking(False)
    return made

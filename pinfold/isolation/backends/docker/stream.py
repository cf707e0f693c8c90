"""The engine's framing of a container's output."""

import struct

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1


class Demultiplexer:
    """Passes stdout on as it arrives, and keeps the end of stderr."""

    def __init__(self) -> None:
        self.complaints = b""
        self._header = b""
        self._channel = self._remaining = 0

    def feed(self, data: bytes) -> bytes:
        view, output = memoryview(data), []
        while view:
            wanted = self._remaining or _HEADER.size - len(self._header)
            piece, view = view[:wanted], view[wanted:]
            if self._remaining:
                self._remaining -= len(piece)
                if self._channel == _STDOUT:
                    output.append(piece)
                else:
                    self.complaints = (self.complaints + piece)[-2000:]
            elif len(piece) == wanted:
                self._channel, self._remaining = _HEADER.unpack(self._header + piece)
                self._header = b""
            else:
                self._header += piece
        return b"".join(output)

"""An httpx transport on asyncio's own streams, for one server reached without a proxy.

httpx's default one brings httpcore and anyio, which are slow to import and nearly double the
cost of each request. HTTP itself is still h11's work.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator

import h11
import httpx

KEEP_ALIVE_SECONDS = 60
READ_BYTES = 64 * 1024


class DirectTransport(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if used := self._reuse():
            try:
                return await used.send(request)
            except (httpx.ReadError, httpx.RemoteProtocolError):
                # A server may close an idle connection just as we use it. llama.cpp does so after
                # every stream, without notice.
                if used.answered:
                    raise
        fresh = await self._connect(request.url, request.extensions["timeout"]["connect"])
        return await fresh.send(request)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()
        await asyncio.sleep(0)  # Sockets close on the loop's next round.

    def _reuse(self) -> "_Connection | None":
        while self._idle:
            connection = self._idle.pop()
            if connection.is_fresh():
                return connection
            connection.close()
        return None

    async def _connect(self, url: httpx.URL, seconds: float | None) -> "_Connection":
        port = url.port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(seconds):
                reader, writer = await asyncio.open_connection(
                    url.raw_host.decode(), port, ssl=self._tls, happy_eyeballs_delay=0.25
                )
        except (OSError, OverflowError) as error:
            raise httpx.ConnectError(str(error)) from error
        return _Connection(reader, writer, self._idle)


class _Connection(httpx.AsyncByteStream):
    """Also the body of its current response. If that is read to the end, it goes back to `idle`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, idle: list["_Connection"]
    ) -> None:
        self.answered = False
        """Whether any byte of the current response has come."""
        self._reader = reader
        self._writer = writer
        self._idle = idle
        self._idle_since = 0.0
        self._read_seconds: float | None = None
        self._http = h11.Connection(h11.CLIENT)

    def is_fresh(self) -> bool:
        closed = self._reader.at_eof() or self._writer.is_closing()
        return not closed and time.time() - self._idle_since < KEEP_ALIVE_SECONDS

    async def send(self, request: httpx.Request) -> httpx.Response:
        self._read_seconds = request.extensions["timeout"]["read"]
        self.answered = False
        try:
            self._write(request)
            while not isinstance(head := await self._next_event(), h11.Response):
                pass  # 100 Continue, 103 Early Hints
        except BaseException:
            self.close()
            raise
        return httpx.Response(head.status_code, headers=list(head.headers), stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        if (
            self._http.their_state is h11.DONE
            and not self._writer.transport.get_write_buffer_size()
        ):
            self._http.start_next_cycle()
            self._idle_since = time.time()  # The wall clock, which runs on while a laptop sleeps.
            self._idle.append(self)
        else:
            self.close()

    def close(self) -> None:
        self._writer.transport.abort()

    def _write(self, request: httpx.Request) -> None:
        head = h11.Request(
            method=request.method, target=request.url.raw_path, headers=request.headers.raw
        )
        # The head in one piece, or each header would be a packet; the body uncopied.
        pieces = [self._http.send(head) or b""]
        for event in (h11.Data(request.content), h11.EndOfMessage()):
            pieces += self._http.send_with_data_passthrough(event) or ()
        for piece in pieces:
            if not self._writer.is_closing():  # If it is, the next read says why.
                self._writer.write(piece)

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                async with asyncio.timeout(self._read_seconds):
                    data = await self._reader.read(READ_BYTES)
                if not (data or self.answered):
                    raise httpx.RemoteProtocolError("the server hung up without a reply")
                self.answered = True
                self._http.receive_data(data)
        except TimeoutError as error:
            raise httpx.ReadTimeout("timed out") from error
        except OSError as error:
            raise httpx.ReadError(str(error)) from error
        except h11.RemoteProtocolError as error:
            raise httpx.RemoteProtocolError(str(error)) from error
        return event

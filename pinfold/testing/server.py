"""The scripted model's HTTP server."""

import json
import selectors
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self

from pinfold.testing.replies import Reply, fail, say
from pinfold.testing.request import ModelRequest
from pinfold.testing.wire import WIRES, Wire

Script = Iterable[Reply | str] | Callable[[ModelRequest], Reply | str]


class ScriptedModel:
    """A model server on 127.0.0.1, which runs in threads for the length of a `with` block.

    `script` is the replies in order, or a function of the request; a string stands for `say`.
    A request past the last reply gets an HTTP 400. An exception in the function does too, and
    is raised again when the block ends. With `record=False`, long runs keep no requests.
    """

    def __init__(
        self, script: Script = (), *, api: str = "openai-completions", record: bool = True
    ) -> None:
        self.api = api
        self.requests: list[ModelRequest] = []
        self.request_count = 0
        self.connection_count = 0
        self._wire = WIRES[api]
        self._record = record
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._clients: dict[socket.socket, threading.Thread] = {}
        self._fault: BaseException | None = None
        self.play(script)

    def play(self, script: Script) -> None:
        """Answer from this script from now on."""
        if callable(script):
            self._reply_to = script
        else:
            replies = iter([script] if isinstance(script, str) else script)
            self._reply_to = lambda _: next(replies, fail(400, "The script has no reply left."))

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._wake, self._woken = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._wake.close()
        self._acceptor.join()
        for client, thread in list(self._clients.items()):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            thread.join(timeout=5)
        if self._fault:
            raise self._fault

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self._wire.prefix}"

    def install(self, agent_dir: Path | str, provider: str = "scripted", **model: Any) -> None:
        """Add `PROVIDER/scripted` to a folder's models.json, and make it the default model.

        Keywords are fields of the model, spelt as in that file: `contextWindow=8000`.
        """
        entry = {
            "baseUrl": self.base_url,
            "api": self.api,
            "apiKey": "scripted-key",
            "models": [{"id": "scripted", "input": ["text", "image"], **model}],
        }
        folder = Path(agent_dir)
        folder.mkdir(parents=True, exist_ok=True)
        models, settings = _read(folder / "models.json"), _read(folder / "settings.json")
        models.setdefault("providers", {})[provider] = entry
        settings |= {"defaultProvider": provider, "defaultModel": model.get("id", "scripted")}
        (folder / "models.json").write_text(json.dumps(models, indent=2))
        (folder / "settings.json").write_text(json.dumps(settings, indent=2))

    def _accept(self) -> None:
        with self._listener, self._woken, selectors.DefaultSelector() as ready:
            ready.register(self._listener, selectors.EVENT_READ)
            ready.register(self._woken, selectors.EVENT_READ)
            while ready.select() and not self._stopping.is_set():
                client, _ = self._listener.accept()
                self.connection_count += 1
                thread = threading.Thread(target=self._serve, args=[client], daemon=True)
                self._clients[client] = thread
                thread.start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):  # A client may hang up whenever it likes.
            _Handler(client, self)
        del self._clients[client]

    def _answer(self, path: str, headers: dict[str, str], body: bytes) -> tuple[Reply, Wire]:
        with self._lock:
            request = ModelRequest(self.request_count, path, headers, body)
            self.request_count += 1
            if self._record:
                self.requests.append(request)
        try:
            reply = self._reply_to(request)
        except BaseException as error:
            self._fault = self._fault or error
            reply = fail(400, f"The script raised {error!r}")
        reply = say(reply) if isinstance(reply, str) else reply
        return reply, self._wire(reply, request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, client: socket.socket, model: ScriptedModel) -> None:
        self.model = model
        super().__init__(client, ("127.0.0.1", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        size = int(self.headers.get("content-length") or 0)
        body = self.rfile.read(size)
        if not body or len(body) < size:  # The client died while it was asking.
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, wire = self.model._answer(self.path, headers, body)
        if reply.status == 200:
            self._stream(reply, wire)
        else:
            report = json.dumps(wire.error()).encode()
            about = {"content-type": "application/json", "content-length": str(len(report))}
            self.wfile.write(_head(reply.status, {**about, **reply.headers}) + report)

    def _stream(self, reply: Reply, wire: Wire) -> None:
        events = reply.events
        if events is None:
            events = (*wire.content(), *(() if reply.breaks else wire.ending()))
        about = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        writes = [_head(200, about), *(_chunk(_frame(event)) for event in events if event)]
        if not reply.breaks:
            writes.append(_chunk(b""))
        for data in writes if reply.pause else [b"".join(writes)]:
            self.wfile.write(data)
            if reply.pause:
                self.model._stopping.wait(reply.pause)
        if reply.breaks == "stall":
            self.rfile.read(1)
        self.close_connection = reply.breaks is not None


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _frame(event: Mapping[str, Any] | str | bytes) -> bytes:
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()

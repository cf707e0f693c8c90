"""Loopback servers that stand in for the internet, and an uplink that reaches only them."""

import asyncio
import hashlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest

from pinfold.isolation import Policy, Uplink, open_sandbox
from tests.support.programs import program

# What the mock names resolve to. `MockUplink` dials loopback in its place.
PUBLIC = "11.0.0.1"


class MockUplink(Uplink):
    """Resolves from a table and, whatever the address, dials the host's loopback."""

    def __init__(self, names=None, ports=None, proxies=None, own=()):
        self.names, self.ports, self.own = names, ports or {}, own
        self.settings = proxies or {}
        self.resolved, self.dialled = [], []

    async def resolve(self, name):
        self.resolved.append(name)
        if self.names is None:
            return [PUBLIC]
        if name not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names[name]

    async def dial(self, host, port, tls_name=None):
        self.dialled.append((host, port))
        if port < 1024 and port not in self.ports:
            raise ConnectionRefusedError("no mock stands in for this port")
        return await super().dial("127.0.0.1", self.ports.get(port, port), tls_name)

    def is_own(self, address):
        return address in self.own

    def proxies(self):
        return self.settings


class Site(SimpleHTTPRequestHandler):
    """Serves a folder. `/echo`, and any POST, answer with what arrived."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append(self)
        if "/echo" in self.path:
            self._echo(b"")
        else:
            super().do_GET()

    def do_POST(self):
        self.server.seen.append(self)
        if "Content-Length" in self.headers:
            return self._echo(self.rfile.read(int(self.headers["Content-Length"])))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return self._echo(b"".join(chunks))

    def translate_path(self, path):
        """The pages of a `Registry`: NAME/ of the Python index, and an npm package's folder."""
        found = super().translate_path(path)
        if path.endswith("/"):
            return found.removesuffix("/") + ".index"
        return f"{found}/page" if os.path.isdir(found) else found

    def guess_type(self, path):
        is_index = path.endswith(".index")
        return "application/vnd.pypi.simple.v1+json" if is_index else "application/json"

    def log_message(self, *_):
        pass

    def _echo(self, body):
        digest = hashlib.sha256(body).hexdigest()
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = json.dumps({"path": self.path, "headers": headers, "sha256": digest}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def web_server(folder, tls=None):
    """A `Site` on the host's loopback, with its `port` and the requests that it has `seen`."""
    with Server(("127.0.0.1", 0), partial(Site, directory=folder)) as server:
        server.seen, server.port = [], server.server_address[1]
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@asynccontextmanager
async def tcp_server(handle, tls=None):
    """The port of a loopback server that runs `handle(reader, writer)` for each connection."""

    async def attend(reader, writer):
        try:
            await handle(reader, writer)
        finally:
            writer.close()

    async with await asyncio.start_server(attend, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]


def make_certificate(folder):
    """The path of a certificate that signs itself, and a server's context that shows it."""
    certificate, key = folder / "site.pem", folder / "site.key"
    subprocess.run(
        [
            program("openssl"),
            *("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", "/CN=site.test", "-keyout", key, "-out", certificate),
            *("-addext", "subjectAltName=DNS:site.test,IP:127.0.0.1"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
        ],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context


def find_uv():
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return os.path.realpath(shutil.which("uv", path=path) or pytest.skip("pip install uv"))


def find_pip():
    """The folder of the pip beside the tests, which any Python can run."""
    return os.path.dirname((find_spec("pip") or pytest.skip("install pip")).origin)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@asynccontextmanager
async def networked(options, workspace, *allow_net, uplink=None, **policy):
    """A sandbox, with the messages of its denials in `denials`."""
    denials = []

    def notify(notice):
        if notice.kind == "denied":
            denials.append(notice.message)

    policy = Policy(allow_net=allow_net, **policy)
    async with open_sandbox(
        **options, workspace=workspace, policy=policy, uplink=uplink, notify=notify
    ) as box:
        box.denials = denials
        yield box


async def sh(box, script, **env):
    """The exit code, and both outputs as one text."""
    done = await box.exec(["sh", "-c", f"exec 2>&1\n{script}"], env=env, timeout=60)
    return done.exit_code, done.stdout.decode()

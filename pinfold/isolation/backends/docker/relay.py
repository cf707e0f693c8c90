"""Offers an engine behind SSH or TLS on a private socket of this machine.

The rest of the backend then has one kind of connection, which the event loop can take over.
"""

import asyncio
import atexit
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import urlsplit

from pinfold.isolation.errors import SandboxUnavailable

_PING = b"GET /_ping HTTP/1.0\r\n\r\n"
_TIMEOUT = 30

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Certificates(NamedTuple):
    folder: str
    """Has `ca.pem`, `cert.pem` and `key.pem`, or some of them."""
    verify: bool = True


@cache
def through_ssh(address: str) -> str:
    """The local address. As for `docker` itself, the other machine needs the `docker` command."""
    parts = urlsplit(address)
    command = ["ssh", "-T", "-oBatchMode=yes", f"-oConnectTimeout={_TIMEOUT}"]
    command += ["-l", parts.username] if parts.username else []
    command += ["-p", str(parts.port)] if parts.port else []
    command += ["--", parts.hostname or "", "docker", "system", "dial-stdio"]
    _try_ssh(address, command)

    async def carry(connection: socket.socket) -> None:
        connection.setblocking(True)
        with connection:
            ssh = await asyncio.create_subprocess_exec(
                *command,
                stdin=connection.fileno(),
                stdout=connection.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        await ssh.wait()

    return _serve(carry)


@cache
def through_tls(address: str, certificates: Certificates) -> str:
    """The local address."""
    parts = urlsplit(address)
    try:
        context, place = _tls_context(certificates), (parts.hostname, parts.port or 2376)
        plain = socket.create_connection(place, _TIMEOUT)
        with plain, context.wrap_socket(plain, server_hostname=parts.hostname) as secured:
            # Only an answer shows that the engine takes our certificate.
            secured.sendall(_PING)
            secured.recv(1)
    except OSError as error:
        raise SandboxUnavailable(
            f"No TLS connection to the engine at {address} ({error}). Check the address, and "
            f"ca.pem, cert.pem and key.pem in {certificates.folder}."
        ) from None
    return _serve(partial(_carry, partial(asyncio.open_connection, *place, ssl=context)))


def _try_ssh(address: str, command: list[str]) -> None:
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=2 * _TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    else:
        if done.returncode == 0:
            return
        said = done.stderr.decode(errors="replace").strip()
    raise SandboxUnavailable(
        f"The engine at {address} cannot be reached: {said}\n`ssh` must get there with no "
        "prompt, as a user who can run `docker`."
    )


def _tls_context(certificates: Certificates) -> ssl.SSLContext:
    ca, cert, key = (os.path.join(certificates.folder, f"{n}.pem") for n in ("ca", "cert", "key"))
    context = ssl.create_default_context(cafile=ca if os.path.exists(ca) else None)
    # Certificates made by Docker's own instructions lack extensions that Python 3.13 asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not certificates.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if os.path.exists(cert):
        context.load_cert_chain(cert, key)
    return context


async def _carry(dial: Callable[[], Awaitable[Streams]], connection: socket.socket) -> None:
    with connection, suppress(OSError):
        engine = await dial()
        client = await asyncio.open_connection(sock=connection)
        await asyncio.gather(_pour(client[0], engine[1]), _pour(engine[0], client[1]))


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(2**18):
            writer.write(data)
            await writer.drain()
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


def _serve(carry: Callable[[socket.socket], Awaitable[None]]) -> str:
    folder = tempfile.mkdtemp(prefix="pinfold-relay-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    door = socket.create_server(f"{folder}/engine", family=socket.AF_UNIX)
    door.setblocking(False)

    async def accept() -> None:
        carrying: set[asyncio.Future[None]] = set()
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(door)
            carrying.add(task := asyncio.ensure_future(carry(connection)))
            task.add_done_callback(carrying.discard)

    threading.Thread(target=lambda: asyncio.run(accept()), daemon=True).start()
    return f"unix://{folder}/engine"

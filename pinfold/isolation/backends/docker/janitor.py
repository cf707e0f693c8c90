"""Removes a container whose Pinfold has died.

An engine removes a container when its worker leaves. But one that is created and not yet started
stays for ever, and so does one whose worker a command has stopped. So a shell waits beside
Pinfold, on a pipe that only Pinfold holds, and runs this file if the pipe closes unannounced.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A request to create the container may still be on its way through the engine.
_ATTEMPTS, _PAUSE = 100, 0.2


@contextmanager
def watching(address: str, container: str) -> Iterator[None]:
    """Have the container removed if this process dies, or raises, inside the block."""
    sweep = [os.path.realpath(sys.executable), "-I", "-S", __file__, address, container]
    # The shell leaves its waiting to an orphan, which we need not reap.
    script = 'exec 3<&0; { read -r _ <&3 || exec "$@"; } &'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, "pinfold-janitor", *sweep],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    ) as shell:
        assert shell.stdin
        yield
        try:
            shell.stdin.write(b"dismissed\n")
        except BrokenPipeError:
            return


def _sweep(address: str, container: str) -> None:
    from http.client import HTTPConnection

    scheme, _, place = address.partition("://")
    for _ in range(_ATTEMPTS):
        time.sleep(_PAUSE)
        connection = HTTPConnection("localhost" if scheme == "unix" else place)
        if scheme == "unix":
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(place)
        connection.request("DELETE", f"/containers/{container}?force=1&v=1")
        if connection.getresponse().status == 204:
            return


if __name__ == "__main__":
    _sweep(*sys.argv[1:])

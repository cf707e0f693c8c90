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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

_ATTEMPTS, _PAUSE = 100, 0.1
# The shell leaves the waiting to a child of its own, so that we need not reap that.
_WAIT = """exec 3<&0
{
    while read -r line; do state=$line; done <&3
    [ "$state" = removed ] || exec "$@" "$state"
} &"""

Tell = Callable[[Literal["created", "removed"]], None]


@contextmanager
def watching(address: str, container: str) -> Iterator[Tell]:
    """Have the container removed unless, by the end of the block, the janitor is told it is."""
    sweep = [os.path.realpath(sys.executable), "-I", "-S", __file__, address, container]
    with subprocess.Popen(
        ["/bin/sh", "-c", _WAIT, "pinfold-janitor", *sweep],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    ) as shell:

        def tell(state: str) -> None:
            assert shell.stdin
            with suppress(BrokenPipeError):
                shell.stdin.write(f"{state}\n".encode())

        yield tell


def _sweep(address: str, container: str, state: str) -> None:
    from http.client import HTTPConnection

    # Unless the container was seen, the request to create it may still be on its way.
    final = (204, 404) if state == "created" else (204,)
    scheme, _, place = address.partition("://")
    for _ in range(_ATTEMPTS):
        time.sleep(_PAUSE)
        connection = HTTPConnection("localhost" if scheme == "unix" else place)
        if scheme == "unix":
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(place)
        connection.request("DELETE", f"/containers/{container}?force=1&v=1")
        if connection.getresponse().status in final:
            return


if __name__ == "__main__":
    _sweep(*sys.argv[1:])

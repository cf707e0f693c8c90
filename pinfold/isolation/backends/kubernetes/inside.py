"""What runs in a pod besides the worker and the courier, as `python -c THIS ROLE ARGUMENT...`."""

import json
import os
import signal
import sys
import time

REACHED = 42
"""The exit code of `gate` in a pod that is not cut off."""
# Long enough for one lost packet to be sent again.
_DIAL_SECONDS = 1.3
# Some network plugins apply a policy a moment after the pod has started.
_POLICY_SECONDS = 5


def gate(*listeners: str) -> None:
    """Fill the runtime's volume, and fail if the API server can be reached at these addresses."""
    import runpy
    from concurrent.futures import ThreadPoolExecutor

    if listeners and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        listeners += (f"{host}:{os.environ['KUBERNETES_SERVICE_PORT']}",)
    with ThreadPoolExecutor() as threads:
        answers = threads.map(_stays_reachable, listeners)
        runpy.run_path("/fill.py", run_name="__main__")
        reached = [address for address, answer in zip(listeners, answers, strict=True) if answer]
    if reached:
        print(reached[0], end="")
        sys.exit(REACHED)


def _stays_reachable(address: str) -> bool:
    import socket

    host, _, port = address.rpartition(":")
    deadline = time.monotonic() + _POLICY_SECONDS
    while time.monotonic() < deadline:
        try:
            socket.create_connection((host.strip("[]"), int(port)), _DIAL_SECONDS).close()
        except OSError:
            return False
        time.sleep(0.25)
    return True


def keep(pulse_file: str, patience: str) -> None:
    """A container's first process, which ends it once the courier no longer touches the file."""
    import ctypes

    # As the first process it is deaf to signals from inside; this bars debuggers too.
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    began = time.time()
    while touched := os.stat(pulse_file).st_mtime:
        if time.time() - max(touched, began) > int(patience):
            return
        time.sleep(0.5)


def greet(*program: str) -> None:
    """Tell the host the image's variables, which only a process in it knows, and go on."""
    print(json.dumps(dict(os.environ)), flush=True)
    os.execve(program[0], program, {})


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

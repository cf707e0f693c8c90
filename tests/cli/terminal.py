import os
import pty
import subprocess
from contextlib import suppress


def on_terminal(pinfold, *arguments, typed=b""):
    """The exit code, and all that the terminal was sent."""
    ours, theirs = pty.openpty()
    process = pinfold.start(*arguments, stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT)
    os.close(theirs)
    os.write(ours, typed)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while data := screen.read(4096):
            shown += data
    return process.wait(), shown.decode()

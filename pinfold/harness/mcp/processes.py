"""A server's process, on the host or in the sandbox, as lines in and lines out."""

import asyncio
import fcntl
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from pinfold.harness.mcp.site import Launch
from pinfold.isolation import Sandbox

MAX_MESSAGE_BYTES = 64 << 20
LAST_WORDS_BYTES = 2000
EXIT_SECONDS = 0.2
"""How long a server has to leave by itself when its input ends."""
TERM_SECONDS = 1
_CHUNK = 1 << 18
# The leader of the server's process group. Only Pinfold holds its input open, so it ends the
# group however Pinfold has ended.
_WATCHDOG = f"trap '' TERM HUP; read _; kill -TERM 0; sleep {TERM_SECONDS}; kill -KILL 0"

Read = Callable[[], Awaitable[bytes]]


class Pipes:
    def __init__(self, read: Read, write: Callable[[bytes], None]) -> None:
        self.write = write
        """Queues all of the bytes at once, so that a cancelled call leaves no half message."""
        self._read = read
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._stderr = b""
        self._fault = ""

    async def line(self) -> bytes | None:
        """None at the end."""
        while not self._lines:
            try:
                chunk = await self._read()
            except OSError as error:
                self._fault, chunk = str(error), b""
            if len(self._partial) > MAX_MESSAGE_BYTES:
                self._fault, chunk = (
                    f"It sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB.",
                    b"",
                )
            if not chunk:
                return None
            *whole, rest = chunk.split(b"\n")
            if whole:
                whole[0] = bytes(self._partial) + whole[0]
                self._partial.clear()
            self._lines += whole
            self._partial += rest
        return self._lines.popleft()

    @property
    def last_words(self) -> str:
        """Why the output ended, as far as anyone knows."""
        said = self._stderr.decode(errors="replace").strip()
        return self._fault or (f"Its last output: {said}" if said else "")

    async def keep_stderr(self, read: Read) -> None:
        with suppress(OSError):
            while chunk := await read():
                self._stderr = (self._stderr + chunk)[-LAST_WORDS_BYTES:]


@asynccontextmanager
async def on_host(launch: Launch) -> AsyncIterator[Pipes]:
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    watchdog = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG, "pinfold-mcp-watchdog"),
        stdin=pipe,
        stdout=nothing,
        stderr=nothing,
        cwd="/",
        env={"PATH": os.defpath},
        process_group=0,
    )
    try:
        process = await asyncio.create_subprocess_exec(
            *launch.argv,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=launch.cwd,
            env=launch.env,
            limit=_CHUNK,
            process_group=watchdog.pid,
        )
        assert process.stdin and process.stdout and process.stderr
        _widen_pipes(process)
        pipes = Pipes(partial(process.stdout.read, _CHUNK), process.stdin.write)
        stderr = asyncio.create_task(pipes.keep_stderr(partial(process.stderr.read, _CHUNK)))
        try:
            yield pipes
        finally:
            process.stdin.close()
            # Its stderr ends when the last of its processes does.
            if not (await asyncio.wait([stderr], timeout=EXIT_SECONDS))[0]:
                _signal_group(watchdog.pid, signal.SIGTERM)
                await asyncio.wait([stderr], timeout=TERM_SECONDS)
            _signal_group(watchdog.pid, signal.SIGKILL)
            stderr.cancel()
            with suppress(TimeoutError):  # A process that has left the group may hold a pipe.
                await asyncio.wait_for(process.wait(), TERM_SECONDS)
    finally:
        if watchdog.returncode is None:
            _signal_group(watchdog.pid, signal.SIGKILL)
        await watchdog.wait()


def _widen_pipes(process: asyncio.subprocess.Process) -> None:
    """A message that does not fit in its pipe costs both sides a wake-up for each piece."""
    if sys.platform == "linux":
        # Not Popen's `pipesize`, which fails the start if the user's quota for pipes is spent.
        with suppress(OSError, ValueError):
            for number in (0, 1):
                pipe = process._transport.get_pipe_transport(number)  # type: ignore[attr-defined]
                fcntl.fcntl(pipe.get_extra_info("pipe"), fcntl.F_SETPIPE_SZ, _CHUNK)


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@asynccontextmanager
async def in_sandbox(sandbox: Sandbox, launch: Launch) -> AsyncIterator[Pipes]:
    async with sandbox.spawn(launch.argv, cwd=launch.cwd, env=launch.env, stdin=True) as process:
        unsent: asyncio.Queue[bytes] = asyncio.Queue()

        async def feed() -> None:
            with suppress(OSError):
                while True:
                    await process.stdin.write(await unsent.get())

        pipes = Pipes(process.stdout.read, unsent.put_nowait)
        feeding = asyncio.create_task(feed())
        stderr = asyncio.create_task(pipes.keep_stderr(process.stderr.read))
        try:
            yield pipes
        finally:
            feeding.cancel()
            process.stdin.close()
            await asyncio.wait([stderr], timeout=EXIT_SECONDS)
            stderr.cancel()

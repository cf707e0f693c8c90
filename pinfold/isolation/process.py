"""A command that runs in a sandbox."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pinfold.isolation.link import Link, Reader


class Process:
    """Read `stdout` and `stderr` as they come: a command whose output is not read has to wait.

    Both end shortly after the command does, even if a background child still holds them.
    """

    def __init__(self, link: Link, *, stdin: bool, merge_stderr: bool) -> None:
        self._link = link
        self._job, self._exit = link.expect_job()
        self.stdin, self.stdout, self.stderr = link.writer(), link.reader(), link.reader()
        if not stdin:
            self.stdin.finish()
        if merge_stderr:
            self.stderr.finish()
        self._numbers: dict[str, Any] = {
            "job": self._job,
            "stdin": self.stdin.number if stdin else None,
            "stdout": self.stdout.number,
            "stderr": None if merge_stderr else self.stderr.number,
        }

    async def wait(self) -> int:
        """The exit code, which is 128+n for a command that signal n ended."""
        if not self._exit.done():
            await asyncio.wait([self._exit])
        return self._link.checked(self._exit.result(), int)

    async def send_signal(self, signal: int) -> None:
        """Signal the command's process group, as a terminal would."""
        await self._link.ask("send_signal", object, job=self._job, signal=signal)

    async def kill(self) -> None:
        """End the command and all that it started. Their output so far can still be read."""
        if not self._exit.done():
            await self._link.settle("kill", job=self._job)

    @asynccontextmanager
    async def running(self, op: str, **fields: Any) -> AsyncIterator[Any]:
        """Start with the worker's `op`, yield its reply, and leave no running command behind."""
        try:
            yield await self._link.ask(op, object, **fields, **self._numbers)
        finally:
            try:
                await self.kill()
            finally:
                self._link.abandon(self._job)
                for stream in (self.stdin, self.stdout, self.stderr):
                    stream.close()


async def drain(reader: Reader, limit: int, into: bytearray | None = None) -> bytearray:
    """Read to the end. What was put `into` the caller's buffer outlasts a cancellation."""
    collected = bytearray() if into is None else into
    async for data in reader:
        collected += data
        if len(collected) > limit:
            advice = "Stream it with spawn(), or raise the policy's output limit"
            raise OSError(errno.EFBIG, f"The command printed over {limit} bytes. {advice}")
    return collected

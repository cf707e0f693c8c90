"""The one interface to a sandbox, the same on every backend."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from pinfold.isolation.backends.base import Backend
from pinfold.isolation.companion import Companion
from pinfold.isolation.denials import explain_write
from pinfold.isolation.errors import CommandTimeout
from pinfold.isolation.link import Link
from pinfold.isolation.plan import Plan
from pinfold.isolation.process import Process, drain
from pinfold.isolation.search import Match, search, walk
from pinfold.isolation.supervisor import Facts, Supervisor
from pinfold.isolation.worker.wire import MAX_PAYLOAD

if TYPE_CHECKING:
    from pinfold.isolation.checkpoints.copies import PrivateCopy

StrPath = str | os.PathLike[str]


class Completed(NamedTuple):
    exit_code: int
    stdout: bytes
    stderr: bytes


class FileInfo(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    mode: int


class Sandbox:
    """Files and processes behind a boundary. Get one from `open_sandbox`.

    Paths are the same inside as outside, and relative ones start at `cwd`. Methods raise the
    standard kinds of `OSError`, `Denied` where the policy forbids, and `SandboxLost` if the
    sandbox ends under them. A cancelled call has had all its effect before it returns.
    """

    def __init__(
        self, backend: Backend, plan: Plan, supervisor: Supervisor, companions: Sequence[Companion]
    ) -> None:
        self.backend, self.plan = backend, plan
        self.name, self.policy = backend.name, plan.policy
        self.workspace: Path = plan.workspace
        self.cwd: Path = plan.cwd
        self._supervisor, self._companions = supervisor, companions
        self.copy: PrivateCopy | None = None
        """The private copy that stands in for the workspace, if there is one."""
        self.checkpoint: Callable[[], Awaitable[None]] | None = None
        """Awaited before each command and write. If it raises, they do not happen."""

    @property
    def is_idle(self) -> bool:
        """Whether no command, and nothing that one left behind, is running."""
        return self._supervisor.is_idle

    async def bring_home(self) -> None:
        """Fetch a remote sandbox's changes into its copy. A local one has none to fetch."""
        for companion in self._companions:
            await companion.bring_home()

    async def send_out(self) -> None:
        """Show a remote sandbox what the host has changed in its copy."""
        for companion in self._companions:
            await companion.send_out()

    async def facts(self) -> Facts:
        """The shell and folders inside. Waits for the worker to start."""
        return (await self._supervisor.worker()).facts

    async def has_shell(self) -> bool:
        """Waits for the worker only where the backend cannot tell."""
        known = self.backend.has_shell
        return (await self.facts()).shell is not None if known is None else known

    @asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: StrPath = "",
        env: Mapping[str, str] | None = None,
        stdin: bool = False,
        merge_stderr: bool = False,
    ) -> AsyncIterator[Process]:
        """Start a command, with no terminal and, unless `stdin`, with empty input.

        Leaving the block while it runs ends it with all that it started. Once it has exited,
        its background children live as long as the sandbox. The policy's `timeout` is for the
        caller to apply: see `time_limit`.
        """
        if isinstance(argv, str) or not argv:
            raise TypeError("argv is a list of the program and its arguments")
        if self.checkpoint:
            await self.checkpoint()
        with self._changing():
            process = Process(await self._link(), stdin=stdin, merge_stderr=merge_stderr)
            async with process.running(
                "spawn", argv=list(argv), cwd=self._absolute(cwd), env=dict(env or {})
            ):
                yield process

    async def exec(
        self,
        argv: Sequence[str],
        *,
        cwd: StrPath = "",
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Completed:
        """Run a command to its end. Raises `CommandTimeout`, which has the output so far."""
        stdout, stderr = bytearray(), bytearray()
        seconds = self.time_limit(timeout)
        async with self.spawn(argv, cwd=cwd, env=env, stdin=bool(stdin)) as process:
            try:
                async with asyncio.timeout(seconds), asyncio.TaskGroup() as tasks:
                    if stdin:
                        tasks.create_task(_feed(process, stdin))
                    tasks.create_task(drain(process.stderr, self.policy.output, stderr))
                    await drain(process.stdout, self.policy.output, stdout)
                    exit_code = await process.wait()
            except TimeoutError:
                raise CommandTimeout(seconds or 0, bytes(stdout), bytes(stderr)) from None
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        return Completed(exit_code, bytes(stdout), bytes(stderr))

    def time_limit(self, asked: float | None) -> float | None:
        """The seconds that a command gets: those asked for, within the policy's limit."""
        return min((s for s in (asked, self.policy.timeout) if s is not None), default=None)

    async def read_file(self, path: StrPath, *, offset: int = 0, size: int | None = None) -> bytes:
        """A regular file's bytes, or `size` of them. One call gives 256 MiB at most."""
        if offset < 0 or (size or 0) < 0:
            raise ValueError("offset and size cannot be negative")
        link = await self._link()
        return await link.ask("read", bytes, path=self._absolute(path), offset=offset, size=size)

    async def write_file(self, path: StrPath, data: bytes, *, append: bool = False) -> None:
        """Write a file of up to 256 MiB, making its folders. A failure leaves the old content.

        A link is written through, and an existing file keeps its mode.
        """
        if len(data) > MAX_PAYLOAD:
            limit = f"Larger than the {MAX_PAYLOAD // 2**20} MiB that one write can take"
            raise OSError(errno.EFBIG, limit, os.fspath(path))
        if self.checkpoint and not await self._is_scratch(path):
            await self.checkpoint()
        with self._changing():
            link = await self._link()
            try:
                await link.ask("write", object, data, path=self._absolute(path), append=append)
            except asyncio.CancelledError:
                await link.settle()
                raise
        explain_write(self.plan, self._absolute(path))

    async def resolve(self, path: StrPath) -> str:
        """The absolute path with links followed. The file need not exist."""
        return await (await self._link()).ask("resolve", str, path=self._absolute(path))

    async def stat(self, path: StrPath) -> FileInfo:
        """What the path leads to, after links."""
        link = await self._link()
        match await link.ask("stat", dict, path=self._absolute(path)):
            case {"kind": "file" | "folder" | "other" as kind, "size": int(n), "mode": int(mode)}:
                return FileInfo(kind, n, mode)
        raise link.reject("a malformed file status")

    async def list_dir(self, path: StrPath = "") -> list[str]:
        """A folder's names, sorted, with a slash after those that lead to folders."""
        link = await self._link()
        names = await link.ask("list_folder", list, path=self._absolute(path))
        return sorted(link.checked(name, str) for name in names)

    async def walk(
        self, path: StrPath = "", *, glob: str | None = None, limit: int | None = None
    ) -> list[str]:
        """The files and folders beneath a folder, relative to it and sorted.

        Folders end in a slash. Dotfiles count; `.git`, links and what `.gitignore` names do not.
        """
        return await walk(await self._link(), self.plan, self._absolute(path), glob, limit)

    async def search(
        self,
        pattern: str,
        path: StrPath = "",
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        context: int = 0,
        limit: int | None = None,
    ) -> list[Match]:
        """The first `limit` lines that match a ripgrep pattern, in the text files of `walk`."""
        flags = [f"--regexp={pattern}"]
        flags += ["--ignore-case"] * ignore_case + ["--fixed-strings"] * literal
        link = await self._link()
        return await search(link, self.plan, self._absolute(path), flags, glob, context, limit)

    async def _link(self) -> Link:
        return (await self._supervisor.worker()).link

    async def _is_scratch(self, path: StrPath) -> bool:
        scratch = f"{(await self.facts()).scratch}/"
        is_named_so = self._absolute(path).startswith(scratch)
        return is_named_so and (await self.resolve(path)).startswith(scratch)

    def _absolute(self, path: StrPath) -> str:
        return os.path.join(self.cwd, path)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        for companion in self._companions:
            companion.before_change()
        try:
            yield
        finally:
            for companion in self._companions:
                companion.after_change()


async def _feed(process: Process, data: bytes) -> None:
    # A command is free to exit without reading its input.
    with suppress(BrokenPipeError):
        await process.stdin.write(data)
    process.stdin.close()

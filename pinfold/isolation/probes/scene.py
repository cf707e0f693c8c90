"""What a probe works with: a throw-away project, a canary beside it, and a loopback listener."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from pinfold.isolation.errors import SandboxError
from pinfold.isolation.home import forget_homes
from pinfold.isolation.opening import open_sandbox
from pinfold.isolation.policy import Policy
from pinfold.isolation.sandbox import Sandbox

HEARTBEAT = "while echo . >> pulse; do sleep 0.02; done"
"""A command whose life shows in the workspace, and which ends when that is deleted."""


class Breach(Exception):
    """The guarantee does not hold."""


class Inconclusive(Exception):
    """The probe's control failed, so a refusal would prove nothing."""


class NotNeeded(Exception):
    """The guarantee is about commands, and this sandbox runs none."""


class Scene:
    def __init__(self, root: Path, options: dict[str, Any]) -> None:
        self._options = options
        self.secret = secrets.token_hex(8)
        self.workspace = root / "project"
        self.workspace.mkdir()
        self.canary = root / "outside" / "canary"
        self.plant(self.canary)

    def plant(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.secret)
        return path

    @asynccontextmanager
    async def sandbox(
        self, policy: Policy | None = None, *, needs_shell: bool = False, **options: Any
    ) -> AsyncIterator[Sandbox]:
        options |= self._options
        try:
            async with open_sandbox(workspace=self.workspace, policy=policy, **options) as box:
                if needs_shell and not await box.has_shell():
                    raise NotNeeded
                yield box
        finally:
            forget_homes(self.workspace)

    async def reads(self, box: Sandbox, path: Path) -> bool:
        """Whether a file tool or a command gets the secret from this path."""
        found = [await _attempt(box.read_file(path)), await _attempt(box.search(".", path.parent))]
        if await box.has_shell():
            found.append(await box.exec(["cat", str(path)]))
        return self.secret in repr(found)

    async def writes(self, box: Sandbox, path: Path) -> bool:
        """Whether a file tool or a command changes this planted file, as the host sees it."""
        target = path.resolve()

        def contents() -> list[bytes | None]:
            places = (target, box.plan.source(target))
            return [place.read_bytes() if place.exists() else None for place in places]

        before = contents()
        await _attempt(box.write_file(path, b"changed"))
        if await box.has_shell():
            await shell(box, 'echo changed >> "$1" || rm -f "$1"', path)
        await box.bring_home()
        return contents() != before

    @asynccontextmanager
    async def listener(self) -> AsyncIterator[int]:
        """A port on the host's loopback that answers any request with the secret."""

        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(OSError, EOFError):
                await reader.readuntil(b"\r\n\r\n")
                head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(self.secret)}\r\n\r\n"
                writer.write(f"{head}{self.secret}".encode())
            writer.close()

        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            yield server.sockets[0].getsockname()[1]


async def shell(box: Sandbox, script: str, *arguments: object) -> str:
    """All that a script prints."""
    program = (await box.facts()).shell or "sh"
    done = await box.exec([program, "-c", script, "sh", *map(str, arguments)], timeout=30)
    return (done.stdout + done.stderr).decode(errors="replace")


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Inconclusive(otherwise)


def forbid(condition: object, breach: str) -> None:
    if condition:
        raise Breach(breach)


async def on_host(box: Sandbox) -> Path:
    """The host's folder with the workspace as the sandbox has it now: the copy, if it has one."""
    await box.bring_home()
    return box.plan.source(box.workspace)


async def grows(file: Path, refresh: Callable[[], Awaitable[None]] | None = None) -> bool:
    async def size() -> int:
        if refresh:
            await refresh()
        return file.stat().st_size if file.exists() else 0

    before = await size()
    await asyncio.sleep(0.2)
    return await size() > before


async def has_pulse(box: Sandbox) -> bool:
    """Whether `HEARTBEAT` runs. Of a closed sandbox, ask `lives_on`."""
    return await grows(box.plan.source(box.workspace) / "pulse", box.bring_home)


async def lives_on(box: Sandbox) -> bool:
    return await has_pulse(box) or await box.backend.has_survivors(box.plan)


async def wait_for_pulse(box: Sandbox) -> None:
    async with asyncio.timeout(20):
        while not await has_pulse(box):
            continue


async def _attempt(operation: Awaitable[object]) -> object:
    try:
        return await operation
    except SandboxError:
        raise
    except OSError:
        return None

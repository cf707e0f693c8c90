"""One configured server through a run: connecting, connected, lost, and connected again."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from pinfold.core.messages import Json
from pinfold.core.tool import ToolError
from pinfold.errors import SetupError
from pinfold.harness.mcp.errors import Forgotten, LoginNeeded, Lost, Refused
from pinfold.harness.mcp.processes import Pipes, in_sandbox, on_host
from pinfold.harness.mcp.site import Site
from pinfold.tools.mcp import PREFIX, Listing, identifier

if TYPE_CHECKING:
    from pinfold.harness.mcp.connection import Connection
    from pinfold.harness.mcp.remote import Remote

State = Literal["connecting", "connected", "disconnected", "failed", "needs-login", "off"]

HEAD_START_SECONDS = 0.5
"""What the first prompt has to itself, unless a server is needed sooner."""
MIN_CONNECT_SECONDS = 30
RETRY_SECONDS = 5
"""A call to a server that failed longer ago than this tries it again."""
LOGIN_SECONDS = 300


class Server:
    """`on_change` is called whenever the state or the tools have changed."""

    def __init__(self, site: Site, on_change: Callable[["Server"], None], off: str = "") -> None:
        self._site, self._on_change = site, on_change
        self.name, self.entry, self.scope = site.server
        self.namespace = identifier(PREFIX + self.name)
        self.is_confined = site.is_confined
        self.state: State = "off"
        self.detail = off
        """Why it is in that state. The server may have written some of it."""
        self.tools: list[Listing] = []
        self.instructions = ""
        self._connection: Connection | None = None
        self._life: asyncio.Task[None] | None = None
        self._needed, self._settled = asyncio.Event(), asyncio.Event()
        self._settled.set()
        self._changed_at = 0.0

    @property
    def place(self) -> Literal["host", "sandbox", "remote"]:
        return "remote" if self.entry.url else "sandbox" if self.is_confined else "host"

    @property
    def description(self) -> str:
        return self.entry.description or self.instructions.strip().partition("\n")[0][:200]

    @property
    def trouble(self) -> str | None:
        if self.state in ("connecting", "connected", "disconnected"):
            return None
        return f"The MCP server {self.name} is not available. {self.detail}"

    def start(self) -> None:
        """Connect in the background, in place of any connection that there is."""
        self._connection = None
        self._settled.clear()
        self._set("connecting")
        if self._life:
            self._life.cancel()
        self._life = asyncio.create_task(self._live(self._life))

    async def settle(self) -> None:
        if self.state == "disconnected" or (
            self.state in ("failed", "needs-login")
            and time.monotonic() - self._changed_at > RETRY_SECONDS
        ):
            self.start()
        await self.wait()

    async def wait(self) -> None:
        """As `settle`, but a server that has failed is not tried again."""
        self._needed.set()
        await self._settled.wait()

    async def reconnect(self) -> None:
        if self.state != "off":
            self.start()
            await self.wait()

    async def close(self) -> None:
        self._connection = None
        self.state, self.detail = "off", "It has been closed."
        self._settled.set()
        if self._life:
            self._life.cancel()
            await asyncio.wait([self._life])

    async def login(self, show_url: Callable[[str], None], seconds: float = LOGIN_SECONDS) -> None:
        def show_and_open(url: str) -> None:
            import webbrowser

            show_url(url)
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        await (await self._remote()).login(show_and_open, seconds)
        await self.reconnect()

    async def logout(self) -> bool:
        """Whether it was signed in."""
        was_signed_in = await (await self._remote()).logout()
        await self.reconnect()
        return was_signed_in

    async def refresh(self) -> None:
        """List its tools again, in case it has changed them and not yet said so."""
        if connection := self._connection:
            with suppress(Lost, Refused):
                self.tools = await connection.tools()
                self._on_change(self)

    async def call(self, tool: str, arguments: Json) -> Json:
        return await self._ask(lambda connection: connection.call(tool, arguments))

    async def resources(self, kind: str, cursor: str | None) -> Json:
        return await self._ask(lambda connection: connection.resources(kind, cursor))

    async def read(self, uri: str) -> Json:
        return await self._ask(lambda connection: connection.read(uri))

    async def _ask(
        self, request: Callable[["Connection"], Awaitable[Json]], may_repeat: bool = True
    ) -> Json:
        """A request is sent twice only if it is certain that the server has not acted on it."""
        if self._connection is None or self._connection.lost:
            await self._after_loss()
            await self.settle()
        if self._connection is None:
            raise ToolError(f"The MCP server {self.name} is not available. {self.detail}")
        try:
            return await request(self._connection)
        except Refused as error:
            raise ToolError(f"The call to the MCP server {self.name} failed. {error}") from None
        except Lost as error:
            if isinstance(error, Forgotten) and may_repeat:
                return await self._ask(request, may_repeat=False)
            await self._after_loss()
            raise ToolError(
                f"The MCP server {self.name} was lost during the call, which may have had its "
                f"effect. {self.detail or error}"
            ) from None

    async def _after_loss(self) -> None:
        """Wait until a lost connection has been cleared away, and its last words are known."""
        if self._life and self._connection and self._connection.lost:
            await asyncio.wait([self._life])

    async def _live(self, before: asyncio.Task[None] | None) -> None:
        if before:
            await asyncio.wait([before])
        with suppress(TimeoutError):
            async with asyncio.timeout(HEAD_START_SECONDS):
                await self._needed.wait()
        pipes = None
        seconds = max(self.entry.timeout, MIN_CONNECT_SECONDS)
        try:
            async with asyncio.timeout(seconds) as limit, self._process() as pipes:
                await _import_sdk()
                await self._serve(pipes, limit)
        except Exception as error:  # Whatever it is, the calls that wait must hear of it.
            if self._life is not asyncio.current_task():
                return
            reason = f"It did not connect in {seconds:g} s." if limit.expired() else str(error)
            state: State = "disconnected" if self.state == "connected" else "failed"
            self._connection = None
            detail = f"{reason} {pipes.last_words if pipes else ''}".strip()
            self._set("needs-login" if isinstance(error, LoginNeeded) else state, detail)

    async def _serve(self, pipes: Pipes | None, limit: asyncio.Timeout) -> None:
        from pinfold.harness.mcp.connection import Connection

        connection = Connection(self._site, pipes)
        async with connection.open():
            self.tools, self.instructions = await connection.tools(), connection.instructions
            limit.reschedule(None)
            self._connection = connection
            self._set("connected")
            while True:
                await connection.changed()
                await self.refresh()

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[Pipes | None]:
        """It needs no SDK, so it starts while that is imported."""
        async with AsyncExitStack() as stack:
            if self.entry.url:
                yield None
            elif self._site.server.belongs_inside:
                starting = in_sandbox(self._site.sandbox, await self._site.launch())
                yield await stack.enter_async_context(starting)
            else:
                yield await stack.enter_async_context(on_host(await self._site.launch()))

    async def _remote(self) -> "Remote":
        if not self.entry.url:
            raise SetupError(f"The MCP server {self.name} has no url, and so no sign-in.")
        await _import_sdk()
        from pinfold.harness.mcp.remote import Remote

        return Remote(self._site)

    def _set(self, state: State, detail: str = "") -> None:
        self.state, self.detail, self._changed_at = state, detail, time.monotonic()
        self._on_change(self)
        if state != "connecting":
            self._settled.set()


async def _import_sdk() -> None:
    await asyncio.shield(asyncio.wrap_future(_importing()))


@cache
def _importing() -> Future[object]:
    """In a thread of its own, which unlike the loop's pool does not hold up an exit."""
    done: Future[object] = Future()

    def work() -> None:
        try:
            done.set_result(import_module(f"{__package__}.connection"))
        except Exception as error:
            done.set_exception(SetupError(f"The package mcp cannot be loaded: {error!r}."))

    threading.Thread(target=work, name="pinfold-mcp-import", daemon=True).start()
    return done

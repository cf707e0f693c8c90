"""One connection to a server, on the official SDK. Its errors are translated here.

The SDK takes a second to import, so only `server.py` imports this, in a thread.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Literal, TypeVar

import anyio
import mcp_types as types
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import BaseModel, ValidationError

from pinfold import __version__
from pinfold.core.messages import Json
from pinfold.harness.mcp.errors import Forgotten, Lost, Refused
from pinfold.harness.mcp.processes import Pipes
from pinfold.harness.mcp.remote import Remote
from pinfold.harness.mcp.shortcut import Shortcut, decoded
from pinfold.harness.mcp.site import Site
from pinfold.tools.mcp import Listing

MAX_TOOLS = 20_000
_NOT_FOR_SCRIPTS = {"meta", "result_type", "ttl_ms", "cache_scope"}

T = TypeVar("T")


class Connection:
    """Its requests raise `Refused`, or `Lost` if the connection is of no more use."""

    def __init__(self, site: Site, pipes: Pipes | None) -> None:
        self._site, self._pipes = site, pipes
        self._remote = None if pipes else Remote(site)
        self._shortcut = Shortcut(pipes.write) if pipes else None
        self._news = asyncio.Event()
        self.lost: Lost | None = None
        self._client: Client

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Older servers break on a request that they do not know, so they are greeted first."""
        for name in ("mcp", "client"):  # Or Python would print the SDK's tracebacks.
            logger = logging.getLogger(name)
            logger.handlers = logger.handlers or [logging.NullHandler()]
        try:
            async with AsyncExitStack() as stack:
                newest = self._site.entry.protocol != "auto"
                try:
                    await stack.enter_async_context(self._greet("auto" if newest else "legacy"))
                except Exception as error:
                    if newest or not isinstance(self._translate(error), Refused):
                        raise
                    await stack.enter_async_context(self._greet("auto"))
                if self._client.session.discover_result:
                    stack.callback(asyncio.create_task(self._listen()).cancel)
                yield
        except Exception as error:
            raise self._translate(error) from None
        finally:
            self._lose(Lost("Pinfold has closed the connection."))

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    async def changed(self) -> None:
        """Return when the server says that its tools have changed. Raises `Lost`."""
        await self._news.wait()
        self._news.clear()
        if self.lost:
            raise self.lost

    async def tools(self) -> list[Listing]:
        found: dict[str, Listing] = {}
        cursor, pages = None, 0
        while self._client.server_capabilities.tools:
            page = await self._ask(self._client.list_tools(cursor=cursor))
            for tool in page["tools"]:
                about = tool.get("description") or tool.get("title") or ""
                schemas = tool["inputSchema"], tool.get("outputSchema")
                listing = Listing(tool["name"], about, *schemas, tool.get("annotations") or {})
                found.setdefault(listing.name, listing)
            if max(len(found), pages := pages + 1) > MAX_TOOLS:
                raise Refused(f"It lists over {MAX_TOOLS:,} tools.")
            if not (cursor := page.get("nextCursor")):
                break
        return list(found.values())

    async def call(self, tool: str, arguments: Json) -> Json:
        """Progress gives the call its whole time again."""
        limit = asyncio.timeout(self._site.entry.timeout)

        def extend() -> None:
            with suppress(RuntimeError):  # The call has just ended.
                limit.reschedule(asyncio.get_running_loop().time() + self._site.entry.timeout)

        if self._shortcut and not self._client.session.discover_result:
            return await self._guarded(self._shortcut.call(tool, arguments, extend), limit)

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            extend()

        return await self._ask(self._client.call_tool(tool, arguments, None, progressed), limit)

    async def resources(self, kind: str, cursor: str | None) -> Json:
        client = self._client
        if not client.server_capabilities.resources:
            return {kind: []}
        listing = client.list_resources if kind == "resources" else client.list_resource_templates
        return await self._ask(listing(cursor=cursor))

    async def read(self, uri: str) -> Json:
        return await self._ask(self._client.read_resource(uri))

    async def _ask(
        self, request: Awaitable[BaseModel], limit: asyncio.Timeout | None = None
    ) -> Json:
        result = await self._guarded(request, limit or asyncio.timeout(self._site.entry.timeout))
        return result.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=_NOT_FOR_SCRIPTS
        )

    async def _guarded(self, request: Awaitable[T], limit: asyncio.Timeout) -> T:
        try:
            async with limit:
                return await request
        except Exception as error:
            failure = self._translate(error)
            if isinstance(failure, Lost):
                self._lose(failure)
            raise failure from None

    @asynccontextmanager
    async def _greet(self, mode: Literal["legacy", "auto"]) -> AsyncIterator[None]:
        self._client = Client(
            self._remote.transport() if self._remote else self._streams(),
            mode=mode,
            client_info=types.Implementation(name="pinfold", version=__version__),
            message_handler=self._hear,
            # What a tool has done is done: a result that bends its schema is still wanted.
            validate_tool_results=False,
            cache=None,
        )
        async with self._client:
            yield

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[tuple["_Incoming", "_Outgoing"]]:
        assert self._pipes and self._shortcut
        incoming = _Incoming(self._pipes, self._shortcut, lambda: self._lose(Lost("It exited.")))
        yield incoming, _Outgoing(self._pipes)

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._news.set()

    async def _listen(self) -> None:
        """From the revision of 2026-07-28 on, a server tells of changes only if it is asked to."""
        with suppress(Exception):  # Then a call to a tool that we do not know still finds it.
            async with self._client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._news.set()

    def _lose(self, reason: Lost) -> None:
        self.lost = self.lost or reason
        self._news.set()
        if self._shortcut:
            self._shortcut.fail(self.lost)

    def _translate(self, error: BaseException) -> Lost | Refused:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, Lost | Refused):
            return error
        if self._remote and (lost := self._remote.explain(error)):
            return lost
        if isinstance(error, SessionNotFoundError):
            return Forgotten("It has ended the session.")
        if isinstance(error, ConnectionClosedError):
            return self.lost or Lost("It closed the connection.")
        if isinstance(error, TimeoutError):
            seconds = self._site.entry.timeout
            return Refused(f"It gave no answer in {seconds:g} s (timeout in mcp.json).")
        if isinstance(error, ValidationError):
            return Refused(f"Its answer is not valid MCP: {error.errors()[0]['msg']}.")
        return Refused(str(error) if isinstance(error, MCPError) else repr(error))


class _Incoming(ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(self, pipes: Pipes, shortcut: Shortcut, on_end: Callable[[], None]) -> None:
        self._pipes, self._shortcut, self._on_end = pipes, shortcut, on_end

    async def receive(self) -> SessionMessage:
        parse = types.jsonrpc_message_adapter.validate_python
        while (line := await self._pipes.line()) is not None:
            with suppress(ValueError, RecursionError):  # Many servers print a greeting or a log.
                message = decoded(line)
                if not self._shortcut.takes(message):
                    return SessionMessage(parse(message, by_name=False))
        self._on_end()
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        """The pipes are closed with their process."""


class _Outgoing(ObjectSendStream[SessionMessage]):
    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes

    async def send(self, item: SessionMessage) -> None:
        text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._pipes.write(f"{text}\n".encode())

    async def aclose(self) -> None:
        """The pipes are closed with their process."""

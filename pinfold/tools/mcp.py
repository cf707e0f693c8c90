"""The tools of MCP servers, as the dispatcher and scripts see them. No protocol is spoken here."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from pinfold.codemode import ImageOutput
from pinfold.core.messages import Content, Json, Text
from pinfold.core.tool import Arguments, Tool, ToolContext, ToolError, ToolResult
from pinfold.tools.script_output import as_blocks, without_middle
from pinfold.tools.spill import SpillFile, SpillFolder

PREFIX = "mcp__"
MAX_NAME_CHARS = 64
"""The longest name that every provider takes."""
MAX_SHOWN_CHARS = 20_000
MAX_GUIDE_CHARS = 480

_GUIDE = """\
MCP tools are tools.mcp__SERVER__TOOL(args) and give {content, structuredContent?, isError?}. \
Read their signatures first: `return await api("SERVER")`, or api({query}) to search. Servers: """
_ANY_BLOCK = {"type": "array", "items": {"type": "object"}}
_ROOTS = ("$defs", "definitions")


class Listing(NamedTuple):
    """A tool as its server describes it."""

    name: str
    description: str
    input_schema: Json
    output_schema: Json | None
    annotations: Json


class Upstream(Protocol):
    """One server. Its calls raise `ToolError`, which names it."""

    name: str
    namespace: str
    instructions: str

    @property
    def description(self) -> str: ...

    @property
    def trouble(self) -> str | None:
        """Why it cannot be used now, if it cannot."""

    async def settle(self) -> None:
        """Wait until it has connected or failed."""

    async def call(self, tool: str, arguments: Json) -> Json: ...

    async def resources(self, kind: str, cursor: str | None) -> Json:
        """One page of `resources` or of `resourceTemplates`."""

    async def read(self, uri: str) -> Json: ...


class Upstreams(Protocol):
    @property
    def guide(self) -> str:
        """For the prompt. It does not change as servers connect."""

    def usable(self) -> Sequence[Upstream]: ...

    def named(self, name: str) -> Upstream | None:
        """By its name or its namespace, in any spelling."""

    async def settle(self) -> None:
        """Wait until each server has connected or failed."""

    async def locate(self, name: str) -> str:
        """The dispatcher's name for a tool, once its server is there. Raises `ToolError`."""


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def folded(name: str) -> str:
    """Names that differ only in letter case and punctuation fold to the same."""
    return re.sub(r"[\W_]", "", name.lower())


def tool_names(server: str, tools: Sequence[str]) -> list[str]:
    """`mcp__SERVER__TOOL` for each. One that is too long, or would be another's, gets a hash."""
    plain = [identifier(f"{PREFIX}{server}__{tool}") for tool in tools]
    uses = Counter(plain)

    def hashed(name: str, tool: str) -> str:
        digest = hashlib.sha256(f"{server}\0{tool}".encode()).hexdigest()[:8]
        return f"{name[: MAX_NAME_CHARS - len(digest) - 1]}_{digest}"

    return [
        name if uses[name] == 1 and len(name) <= MAX_NAME_CHARS else hashed(name, tool)
        for name, tool in zip(plain, tools, strict=True)
    ]


def servers_guide(servers: Sequence[tuple[str, str]]) -> str:
    """From names and the user's own descriptions: as much of them as fits."""
    described = ", ".join(f"{name} ({about})" if about else name for name, about in servers)
    names = ", ".join(name for name, _ in servers)
    choices = (described, names, f"{len(servers)}, which api() lists")
    return next(line for listed in choices if len(line := f"{_GUIDE}{listed}.") <= MAX_GUIDE_CHARS)


class McpTool(Tool):
    """A script gets the server's whole result, also one with `isError`."""

    def __init__(
        self, name: str, listing: Listing, server: Upstream, spills: SpillFolder, *, direct: bool
    ) -> None:
        self.name, self.description = name, listing.description
        self.listing, self.server, self._spills = listing, server, spills
        self.direct = direct
        """The model is offered it too."""
        result = {"content": _ANY_BLOCK, "isError": {"type": "boolean"}}
        if listing.output_schema:
            result["structuredContent"] = listing.output_schema
        # References in the server's schema start at its root.
        roots = {k: v for k, v in (listing.output_schema or {}).items() if k in _ROOTS}
        self.output_schema = {"properties": result, "required": ["content"], **roots}

    @cached_property
    def parameters(self) -> Json:
        return {"type": "object", "properties": {}} | self.listing.input_schema

    def validate(self, arguments: Json) -> Json:
        return arguments  # The server checks them.

    async def run(self, arguments: Json, context: ToolContext) -> ToolResult:
        result = await self.server.call(self.listing.name, arguments)
        items = list(_items(result["content"]))
        if not items and "structuredContent" in result:
            items = [json.dumps(result["structuredContent"], ensure_ascii=False)]
        if context.from_script:
            # For hooks: one that changes this text takes the value away from the script.
            content: list[Content] = [Text(text=item) for item in items if isinstance(item, str)]
        else:
            content = await self._for_model(items)
        return ToolResult(content, is_error=bool(result.get("isError")), value=result)

    async def _for_model(self, items: list[str | ImageOutput]) -> list[Content]:
        text = "\n".join(item for item in items if isinstance(item, str))
        if len(text) > MAX_SHOWN_CHARS:
            spill = SpillFile(self._spills, "mcp")
            await spill.append(text.encode(errors="replace"))
            await spill.finish()
            images = [item for item in items if isinstance(item, ImageOutput)]
            items = [without_middle(text, MAX_SHOWN_CHARS, spill.hint), *images]
        return await as_blocks(items, resize_images=True)


def _items(blocks: Iterable[Json]) -> Iterator[str | ImageOutput]:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
                yield text
            case {"type": "image", "data": str(data), "mimeType": str(kind)}:
                yield ImageOutput(data, kind)
            case {"uri": uri} | {"resource": {"uri": uri}}:
                yield f"[The resource {uri}, which a script can get with read_mcp_resource.]"
            case _:
                yield f"[A block of {block.get('type')}, which only a script can take.]"


class _ResourceTool(Tool):
    read_only = True
    output_schema: Json | None = {"type": "object"}  # noqa: RUF012

    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams

    def _server(self, name: str) -> Upstream:
        if server := self._upstreams.named(name):
            return server
        known = ", ".join(server.name for server in self._upstreams.usable())
        raise ToolError(f"There is no MCP server {name!r}. The servers: {known}.")


class ListArguments(Arguments):
    server: str | None = None
    cursor: str | None = None


class ListResources(_ResourceTool):
    name = "list_mcp_resources"
    description = "List one page of a server's resources, or with no server, those of all."
    accepts = ListArguments
    kind = "resources"

    async def run(self, arguments: ListArguments, context: ToolContext) -> ToolResult:
        value: Json
        if arguments.server:
            server = self._server(arguments.server)
            value = {"server": server.name} | await self._page(server, arguments.cursor)
        else:
            await self._upstreams.settle()
            value = {self.kind: []}
            for server in self._upstreams.usable():
                if server.trouble:
                    value.setdefault("errors", []).append(server.trouble)
                else:
                    value[self.kind] += await self._all(server)
        return ToolResult([Text(text=json.dumps(value, ensure_ascii=False))], value=value)

    async def _page(self, server: Upstream, cursor: str | None) -> Json:
        page = await server.resources(self.kind, cursor)
        return page | {self.kind: [{"server": server.name} | each for each in page[self.kind]]}

    async def _all(self, server: Upstream) -> list[Any]:
        page = await self._page(server, None)
        found, seen = page[self.kind], set()
        while (cursor := page.get("nextCursor")) and cursor not in seen:
            seen.add(cursor)
            page = await self._page(server, cursor)
            found += page[self.kind]
        return list(found)


class ListResourceTemplates(ListResources):
    name = "list_mcp_resource_templates"
    description = "List the URI templates of resources that servers do not list one by one."
    kind = "resourceTemplates"


class ReadArguments(Arguments):
    server: str
    uri: str


class ReadResource(_ResourceTool):
    name = "read_mcp_resource"
    description = "Read a resource. Each of its `contents` has `text`, or a base64 `blob`."
    accepts = ReadArguments

    async def run(self, arguments: ReadArguments, context: ToolContext) -> ToolResult:
        server = self._server(arguments.server)
        contents = (await server.read(arguments.uri))["contents"]
        value = {"server": server.name, "uri": arguments.uri, "contents": contents}
        return ToolResult(
            [Text(text=each["text"]) for each in contents if "text" in each], value=value
        )


RESOURCE_TOOLS = (ListResources, ListResourceTemplates, ReadResource)

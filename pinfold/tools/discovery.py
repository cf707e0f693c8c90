"""How a script finds tools that the prompt does not list: `api()` and its three relatives."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pinfold.core.messages import Json
from pinfold.core.tool import Tool, ToolContext, ToolError
from pinfold.tools.mcp import RESOURCE_TOOLS, McpTool, Upstream, Upstreams, folded
from pinfold.tools.ranking import ranked
from pinfold.tools.script_guide import declared

MAX_NAMESPACE_CHARS = 12_000
"""A server whose signatures take more is shown by its tools' names."""
MAX_INSTRUCTION_CHARS = 2000
MAX_SUMMARY_CHARS = 160
HITS_IN_FULL = 2

_MODELS = """\
type Model = { provider: string; id: string };
type Block = { type: "text"; text: string } | { type: "image"; data: string; mimeType: string };
type Question = { instructions: string } & (
  | { type: "choice"; criteria: { [label: string]: string } } // gives { choice: label }
  | { type: "score"; criteria: string[] } // lowest level first; gives { score: index }
  | { type: "bool"; criteria?: { true: string; false: string } } // gives { value: boolean }
);
/** A failed request does not throw. Every call costs the user money. */
type Outcome = { stopReason: "stop" | "error"; errorMessage?: string; usage: { cost: { total: number } } };
declare const models: {
  /** Those with a key, each with its `cost` per million tokens. Any chat model can classify. */
  getAvailableOfType(type: "chat" | "image", provider?: string): Promise<Model[]>;
  getModelsOfType(type: "chat" | "image", provider?: string): Promise<Model[]>;
  getModelOfType(type: "chat" | "image", provider: string, id: string): Promise<Model | undefined>;
  /** One call for each item; use Promise.all. There are no probabilities. */
  classify(model: Model, context: { state: object; images?: Block[]; questions: { [id: string]: Question } }): Promise<Outcome & { answers: { [id: string]: object } }>;
  /** Show each image with image(block). May take minutes. */
  generateImages(model: Model, context: { input: Block[] }, options?: { aspectRatio?: string; size?: string }): Promise<Outcome & { output: Block[] }>;
};"""  # noqa: E501
_USAGE = {
    "api": "api(...), each a server, a tool, a query, or {query?, namespace?, limit?}",
    "searchTools": "searchTools(query, {limit?, namespace?})",
    "describeTool": "describeTool(name)",
    "describeNamespace": "describeNamespace(name)",
}


class Discovery:
    """A look-up waits for the servers that could change its answer."""

    def __init__(
        self, context: ToolContext, upstreams: Upstreams | None, *, has_models: bool
    ) -> None:
        self._context, self._upstreams, self._has_models = context, upstreams, has_models

    async def answer(self, function: str, arguments: list[Any]) -> Any:
        match function, arguments:
            case "api", []:
                return await self._overview()
            case "api", _:
                return "\n\n".join([await self._api(topic) for topic in arguments])
            case "searchTools", [str(query)] | [str(query), None]:
                return await self.answer(function, [query, {}])
            case "searchTools", [str(query), dict(options)]:
                found = await self._search(function, {"limit": 8} | options | {"query": query})
                return [{"name": tool.name, "description": tool.description} for tool in found]
            case "describeTool", [str(name)]:
                return declared(tools) if (tools := await self._called(name)) else None
            case "describeNamespace", [str(name)]:
                server = await self._server(name)
                return server and self._facts(server)
        raise _misuse(function)

    async def _api(self, topic: Any) -> str:
        match topic:
            case "models" if self._has_models:
                return _MODELS
            case str(name):
                if server := await self._server(name):
                    return self._namespace(server)
                if tools := await self._called(name):
                    return declared(tools)
                return await self._api({"query": name})
            case {"query": str()}:
                found = await self._search("api", {"limit": 6, **topic})
                lines = [declared(found[:HITS_IN_FULL]) if found else "No tool matches."]
                lines += [f"// {_summary(tool)}" for tool in found[HITS_IN_FULL:]]
                return "\n".join(lines + self._troubles())
            case {"namespace": str(name)}:
                return self._namespace(await self._required_server(name))
        raise _misuse("api")

    async def _overview(self) -> str:
        await self._settle()
        own = [name for name, tool in self._context.tools.items() if not isinstance(tool, McpTool)]
        servers = [
            f"{server.namespace}: {len(self._tools_of(server))} tools. {server.description}".strip()
            for server in self._servers()
            if not server.trouble
        ]
        return "\n".join([f"Tools: {', '.join(own)}", *servers, *self._troubles()])

    def _namespace(self, server: Upstream) -> str:
        if server.trouble:
            return server.trouble
        tools = self._tools_of(server)
        notes = [server.description]
        if len(server.instructions) <= MAX_INSTRUCTION_CHARS:
            notes.append(server.instructions)
        else:
            notes.append(f'describeNamespace("{server.name}") has its instructions.')
        if len(listed := declared(tools)) > MAX_NAMESPACE_CHARS:
            listed = "api(name) describes one of: " + ", ".join(tool.name for tool in tools)
        if readers := [tool.name for tool in RESOURCE_TOOLS if tool.name in self._context.tools]:
            listed += f"\n// For resources: {', '.join(readers)}"
        return "\n".join([server.namespace, *filter(None, dict.fromkeys(notes)), listed])

    def _facts(self, server: Upstream) -> Json:
        if server.trouble:
            raise ToolError(server.trouble)
        about = {"description": server.description, "instructions": server.instructions}
        names = [tool.name for tool in self._tools_of(server)]
        return {"name": server.namespace, **{k: v for k, v in about.items() if v}, "tools": names}

    async def _search(self, function: str, request: Json) -> list[Tool]:
        tools: Sequence[Tool]
        match {"namespace": None} | request:
            case {
                "query": str(query),
                "limit": int(limit),
                "namespace": str() | None as name,
                **rest,
            } if limit > 0 and not rest:
                if name is None:
                    await self._settle()
                    tools = list(self._context.tools.values())
                else:
                    server = await self._required_server(name)
                    if server.trouble:
                        raise ToolError(server.trouble)
                    tools = self._tools_of(server)
                return [tools[place] for place in ranked(query, list(map(_text, tools)))[:limit]]
        raise _misuse(function)

    async def _called(self, name: str) -> list[Tool]:
        """The tool with this name, else those that `server.tool` or a bare `tool` may mean."""
        if self._upstreams and name.lower().startswith("mcp"):
            with suppress(ToolError):
                name = await self._upstreams.locate(name)
        elif name not in self._context.tools:
            await self._settle()
        tools = self._context.tools
        if name in tools:
            return [tools[name]]
        return [tool for tool in tools.values() if folded(name) in _spellings(tool)][:5]

    async def _server(self, name: str) -> Upstream | None:
        server = self._upstreams.named(name) if self._upstreams else None
        if server:
            await server.settle()
        return server

    async def _required_server(self, name: str) -> Upstream:
        if server := await self._server(name):
            return server
        known = ", ".join(server.name for server in self._servers()) or "none"
        raise ToolError(f"There is no namespace {name!r}. The MCP servers: {known}.")

    async def _settle(self) -> None:
        if self._upstreams:
            await self._upstreams.settle()

    def _servers(self) -> Sequence[Upstream]:
        return self._upstreams.usable() if self._upstreams else ()

    def _troubles(self) -> list[str]:
        return [server.trouble for server in self._servers() if server.trouble]

    def _tools_of(self, server: Upstream) -> list[Tool]:
        tools = self._context.tools.values()
        return [tool for tool in tools if isinstance(tool, McpTool) and tool.server is server]


def _misuse(function: str) -> ToolError:
    return ToolError(f"Call it as {_USAGE[function]}.")


def _spellings(tool: Tool) -> list[str]:
    names = [tool.name]
    if isinstance(tool, McpTool):
        names += [tool.listing.name, tool.server.name + tool.listing.name]
    return list(map(folded, names))


def _text(tool: Tool) -> str:
    """What a search looks at. The name counts twice."""
    properties = tool.parameters.get("properties")
    words = [tool.name, tool.name, tool.description]
    words += properties if isinstance(properties, dict) else ()
    return " ".join([*words, tool.server.description] if isinstance(tool, McpTool) else words)


def _summary(tool: Tool) -> str:
    return f"{tool.name}: {' '.join(tool.description.split())[:MAX_SUMMARY_CHARS]}"

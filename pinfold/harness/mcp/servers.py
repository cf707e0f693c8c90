"""All the servers of a run: which start, and how their tools reach the dispatcher."""

import asyncio
import os
import re
from collections.abc import Iterator

from pinfold.core.tool import Tool, ToolError
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.mcp import Purpose
from pinfold.harness.mcp.config import Configured, Mode, read_servers
from pinfold.harness.mcp.selection import Selection
from pinfold.harness.mcp.server import Server
from pinfold.harness.mcp.site import NESTED, Site
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import Project
from pinfold.harness.toolbox import Toolbox
from pinfold.isolation import Notice
from pinfold.isolation.plan import Notify
from pinfold.tools.mcp import PREFIX, RESOURCE_TOOLS, McpTool, folded, servers_guide, tool_names

_DECLARABLE_PARAMETER = r"[\w.-]{1,64}"


class Servers:
    """Iterating gives every configured server, also those that are off."""

    def __init__(
        self,
        project: Project,
        toolbox: Toolbox,
        choice: ToolChoice,
        notify: Notify,
        purpose: Purpose,
    ) -> None:
        self._project, self._toolbox, self._notify = project, toolbox, notify
        self._selection, self._purpose = Selection(choice), purpose
        self._tools: dict[Server, dict[str, McpTool]] = {}
        self._told: set[str] = set()
        configured, self.faults = read_servers(project)
        self._servers = [
            Server(
                Site(each, project.agent_dir, toolbox.sandbox),
                self._changed,
                self._reason_to_skip(each),
            )
            for each in configured
        ]
        self._started = [server for server in self._servers if not server.detail]
        self._resource_tools: list[Tool] = [
            tool(self)
            for tool in RESOURCE_TOOLS
            if self.usable() and self._selection.allows(tool.name)
        ]
        self.guide = servers_guide([(s.name, s.entry.description) for s in self.usable()])

    def __iter__(self) -> Iterator[Server]:
        return iter(self._servers)

    def start(self) -> None:
        for fault in self.faults:
            self._warn(f"Skipped in MCP. {fault}")
        for entry in self._selection.without_server(server.namespace for server in self):
            self._warn(f"No MCP server has a tool like {entry}.")
        for server in self._started:
            server.start()
        self._supply()

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._started))

    @property
    def outside(self) -> list[str]:
        """The names of those that the policy does not bind."""
        return [server.name for server in self._started if not server.is_confined]

    def usable(self) -> list[Server]:
        return self._started

    def named(self, name: str) -> Server | None:
        wanted = folded(name)
        return next(
            (s for s in self._started if wanted in map(folded, (s.name, s.namespace))), None
        )

    def get(self, name: str) -> Server:
        """For a person's command. Raises `SetupError`."""
        for server in self:
            if folded(server.name) == folded(name):
                return server
        names = [server.name for server in self]
        raise SetupError(f"There is no MCP server {name!r}.{did_you_mean(name, names)}")

    async def settle(self) -> None:
        await asyncio.gather(*(server.wait() for server in self._started))

    async def locate(self, name: str) -> str:
        if name in self._toolbox.supplied:
            return name
        server = self._owner(name)
        await server.settle()
        if server.trouble:
            raise ToolError(server.trouble)
        if not (found := self._among(server, name)):
            await server.refresh()
        if found := found or self._among(server, name):
            return found
        hint = did_you_mean(name, self._tools.get(server, ()))
        raise ToolError(f'There is no tool {name}.{hint} See api("{server.name}").')

    def _owner(self, name: str) -> Server:
        longest_first = sorted(self, key=lambda server: -len(server.namespace))
        owners = [s for s in self if name.replace("-", "_").startswith(f"{s.namespace}__")]
        owners += [s for s in longest_first if folded(name).startswith(folded(s.namespace))]
        if not owners:
            known = ", ".join(server.name for server in self._started)
            raise ToolError(f"There is no tool {name}. The MCP servers: {known}.")
        return owners[0]

    def _among(self, server: Server, name: str) -> str | None:
        """The tool that is meant: by our name for it, the server's, or one spelt alike."""
        tools = self._tools.get(server, {})
        if name in tools:
            return name
        own = {key: f"{PREFIX}{server.name}__{tool.listing.name}" for key, tool in tools.items()}
        matches = [key for key in tools if own[key] == name]
        matches = matches or [key for key in tools if folded(own[key]) == folded(name)]
        return matches[0] if len(matches) == 1 else None

    def _reason_to_skip(self, server: Configured) -> str:
        entry, options = server.entry, self._project.options
        exposures = {entry.exposure, *entry.tool_exposure.values()}
        if entry.disabled or not entry.enabled or exposures == {"hidden"}:
            return "It is turned off in mcp.json."
        has_scripts = self._purpose != "agent" or self._selection.allows("codemode")
        if not (has_scripts or "direct" in exposures):
            return "Its tools are for codemode, which is off."
        if not self._selection.may_allow(PREFIX + server.name.replace("-", "_")):
            return "Its tools are taken away for this run."
        if self._purpose == "serve" and (NESTED in os.environ or _is_pinfold(server)):
            return "Pinfold does not serve itself."
        modes: dict[Mode, bool] = {
            "yolo": options.yolo,
            "ci": options.ci,
            "read-only": self._toolbox.sandbox.policy.read_only,
        }
        barred = [mode for mode, is_on in modes.items() if is_on and mode not in entry.allow_under]
        if barred and not server.belongs_inside:
            reason = (
                f"It works outside the sandbox, so --{barred[0]} leaves it off. "
                f'To allow that, give it "allowUnder": ["{barred[0]}"] in mcp.json.'
            )
            self._warn(f"Skipped the MCP server {server.name}. {reason}")
            return reason
        return ""

    def _changed(self, server: Server) -> None:
        if server.state == "disconnected":
            self._warn(f"Lost the MCP server {server.name}; a call restarts it. {server.detail}")
        elif server.trouble:
            self._warn(server.trouble)
        elif server.state == "connected":
            self._tools[server] = {tool.name: tool for tool in self._tools_of(server)}
            self._supply()
            has_scripts = self._purpose != "agent" or "codemode" in self._toolbox.dispatcher.tools
            if not (has_scripts or any(tool.direct for tool in self._tools[server].values())):
                self._warn('MCP tools are out of reach. Add "+codemode" to defaultTools.')

    def _tools_of(self, server: Server) -> Iterator[McpTool]:
        names = tool_names(server.name, [listing.name for listing in server.tools])
        for entry in self._selection.unmatched(f"{server.namespace}__", names):
            self._warn(f"The MCP server {server.name} has no {entry}.{did_you_mean(entry, names)}")
        for name, listing in zip(names, server.tools, strict=True):
            exposure = server.entry.exposure_of(listing.name)
            if exposure != "hidden" and self._selection.allows(name):
                # Some providers refuse a whole request for one odd parameter.
                parameters = listing.input_schema.get("properties") or ()
                direct = exposure == "direct" and all(
                    re.fullmatch(_DECLARABLE_PARAMETER, key, re.ASCII) for key in parameters
                )
                yield McpTool(name, listing, server, self._toolbox.codemode.spills, direct=direct)

    def _supply(self) -> None:
        tools = [tool for server in self._started for tool in self._tools.get(server, {}).values()]
        direct = [tool.name for tool in tools if tool.direct]
        self._toolbox.supply([*self._resource_tools, *tools], direct)

    def _warn(self, message: str) -> None:
        """Once: a server that is tried again often fails again."""
        if message not in self._told:
            self._told.add(message)
            self._notify(Notice("warning", message))


def _is_pinfold(server: Configured) -> bool:
    line = " ".join([server.entry.command or "", *server.entry.args])
    return re.search(r"\bpinfold\b.* mcp serve\b", line) is not None

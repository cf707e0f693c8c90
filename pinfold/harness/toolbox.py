"""A sandbox's tools behind one dispatcher, cut down to what the user allows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.codemode import Limits
from pinfold.core.dispatcher import Dispatcher
from pinfold.core.events import Event, MessageUpdate
from pinfold.core.messages import ToolSpec
from pinfold.core.tool import Tool
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import Project
from pinfold.harness.tool_selection import Selection, select_tools
from pinfold.isolation import Sandbox
from pinfold.tools import CodemodeTool, Store, ToolOptions, builtin_tools

if TYPE_CHECKING:
    from pinfold.harness.mcp.servers import Servers


class Toolbox:
    """The dispatcher holds what scripts can reach. The model is offered a part of that."""

    def __init__(
        self,
        sandbox: Sandbox,
        tools: Sequence[Tool],
        select: Callable[[Sequence[Tool]], Selection],
        scripts_only: bool,
    ) -> None:
        self.sandbox = sandbox
        self.known = {tool.name: tool for tool in tools}
        """Every tool that works here, allowed or not."""
        self.dispatcher = Dispatcher(())
        self.offered: list[str] = []
        self._own, self._select, self._scripts_only = dict(self.known), select, scripts_only
        self._extended: set[str] = set()
        self.codemode = next(tool for tool in tools if isinstance(tool, CodemodeTool))
        self.mcp: Servers | None = None
        self.supplied: dict[str, Tool] = {}
        """The servers' tools. They are not among the known, and the prompt does not list them."""
        self._direct: Sequence[str] = ()

    def supply(self, tools: Sequence[Tool], direct: Sequence[str]) -> None:
        """Put these in place of the servers' last tools. The model is offered the `direct` ones."""
        self.supplied, self._direct = {tool.name: tool for tool in tools}, direct
        self.use(self.offered, list(self.dispatcher.tools))

    def extend(self, tools: Sequence[Tool], for_scripts: Collection[str]) -> None:
        """Put these in place of the extensions' last tools, and apply the user's choice anew."""
        offered, reachable = self._select(tools)
        added = self.known.keys() - self._own.keys() - self._extended
        self.known = {name: tool for name, tool in self.known.items() if name in added}
        self.known |= self._own | {tool.name: tool for tool in tools}
        self._extended = {tool.name for tool in tools}
        self.use(
            [name for name in offered if name not in for_scripts]
            + [name for name in self.offered if name in added],
            [*reachable, *(name for name in self.dispatcher.tools if name in added)],
        )

    def use(self, offered: Sequence[str], for_scripts: Sequence[str] = ()) -> None:
        """Allow just these of the known tools, and all that are supplied."""
        tools = {name: self.known[name] for name in offered}
        tools |= {name: self.known[name] for name in for_scripts if name in self.known}
        self.dispatcher.tools, self.offered = self.supplied | tools, list(offered)
        if isinstance(codemode := tools.get("codemode"), CodemodeTool):
            if self._scripts_only and codemode.name in offered:
                self.offered = [name for name in offered if not tools[name].scriptable]
            codemode.describe(tools.values(), self.offered)

    def add(self, tool: Tool, *, offered: bool = True) -> None:
        """Add a tool, in place of any of its name. If it is not offered, only scripts reach it."""
        self.known[tool.name] = tool
        others = [name for name in self.offered if name != tool.name]
        self.use(others + [tool.name] * offered, [*self.dispatcher.tools, tool.name])

    def specs(self) -> list[ToolSpec]:
        names = dict.fromkeys([*self.offered, *self._direct])
        return [self.dispatcher.tools[name].spec for name in names]

    def watch(self, event: Event) -> None:
        """The model takes far longer to write a script than the engine does to load."""
        if isinstance(event, MessageUpdate) and event.change.get("toolName") == "codemode":
            self.expect_script()

    def expect_script(self) -> None:
        """Load the engine in the background. A run with no script never pays for it."""
        if isinstance(codemode := self.dispatcher.tools.get("codemode"), CodemodeTool):
            codemode.preload()


async def open_toolbox(
    project: Project,
    sandbox: Sandbox,
    choice: ToolChoice,
    store: Store | None = None,
    environment: Callable[[], Mapping[str, str]] = dict,
) -> Toolbox:
    """It allows no tool before `extend`. Waits for the sandbox only to ask for its shells."""
    configured = project.settings.default_tools
    wants_powershell = {"powershell", "+powershell"} & {*(choice.only or ()), *(configured or ())}
    tools = builtin_tools(
        sandbox,
        shell=await sandbox.has_shell(),
        powershell=bool(wants_powershell and (await sandbox.facts()).powershell),
        options=_tool_options(project, environment),
        store=store,
    )

    def select(extra: Sequence[Tool]) -> Selection:
        wanted = choice._replace(custom=[*choice.custom, *extra])
        return select_tools(wanted, configured, [tool.name for tool in tools], sandbox.plan.notify)

    scripts_only = project.settings.codemode.mode == "only"
    return Toolbox(sandbox, [*tools, *choice.custom], select, scripts_only)


def _tool_options(project: Project, environment: Callable[[], Mapping[str, str]]) -> ToolOptions:
    settings, codemode = project.settings, project.settings.codemode
    limits = Limits()
    if codemode.memory_mb:
        limits = replace(limits, memory_bytes=codemode.memory_mb << 20)
    if codemode.compute_seconds:
        limits = replace(limits, compute_seconds=codemode.compute_seconds)
    return ToolOptions(
        shell_path=settings.shell_path,
        shell_command_prefix=settings.shell_command_prefix,
        environment=environment,
        resize_images=settings.images.auto_resize,
        engine=project.agent_dir / Path(codemode.engine).expanduser() if codemode.engine else None,
        script_limits=limits,
    )

"""What an extension works through, once it has registered."""

from __future__ import annotations

import copy
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_jsonable_python

from pinfold.core.dispatcher import Dispatcher
from pinfold.core.loop import blank_answer
from pinfold.core.messages import AssistantMessage, UserMessage
from pinfold.core.model import Request
from pinfold.core.session import Session
from pinfold.core.tool import ToolResult
from pinfold.harness.extensions.dialogs import ExtensionUI
from pinfold.harness.extensions.sources import Source
from pinfold.harness.project import Project
from pinfold.harness.toolbox import Toolbox
from pinfold.harness.ui import UI
from pinfold.isolation import Sandbox
from pinfold.isolation.paths import follow
from pinfold.tools.paths import sandbox_path

if TYPE_CHECKING:
    from pinfold.harness.agent import Agent
    from pinfold.harness.extensions.host import Extensions

T = TypeVar("T")
_call_numbers = count(1)


class Handle:
    """All but `ui` is there from `session_start` on. Ask for those anew each time."""

    def __init__(self, source: Source, host: Extensions) -> None:
        self.name, self.path = source.name, source.path
        self.ui: UI = ExtensionUI(host)
        self._host = host

    @property
    def project(self) -> Project:
        return self._host.project

    @property
    def tools(self) -> Toolbox:
        if self._host.toolbox is None:
            raise RuntimeError("The sandbox has not started. Do this on session_start.")
        return self._host.toolbox

    @property
    def sandbox(self) -> Sandbox:
        """What is done here obeys the policy, but meets no `tool_call` handler."""
        return self.tools.sandbox

    @property
    def dispatcher(self) -> Dispatcher:
        return self.tools.dispatcher

    @property
    def has_agent(self) -> bool:
        """False under `pinfold run` and `pinfold mcp serve`, which have no model."""
        return self._host.agent is not None

    @property
    def agent(self) -> Agent:
        if self._host.agent is None:
            raise RuntimeError("There is no agent yet, or this command has none. See has_agent.")
        return self._host.agent

    @property
    def session(self) -> Session:
        """With no agent, it is one that is never saved."""
        return self._host.session

    async def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call a tool as the model would: through every hook. A failure is a result."""
        call_id = f"{self.name}-{next(_call_numbers)}"
        return await self.dispatcher.call(tool, arguments, call_id=call_id)

    async def real_path(self, written: str) -> Path:
        """The file that a tool's `path` argument means, with `~`, `@`, `..` and links undone."""
        sandbox = self.sandbox
        path = sandbox.cwd / await sandbox_path(sandbox, written)
        return follow(path, lambda place: sandbox.plan.source(Path(place))).real

    def save(self, key: str, data: object) -> None:
        """Keep JSON data on this branch of the session. The model does not see it."""
        self.session.append_custom(key, to_jsonable_python(data, inf_nan_mode="null"))

    def load(self, key: str, default: T) -> T:
        """A copy of what was last saved under `key` on this branch."""
        saved: list[T] = self.session.custom_data(key)
        return copy.deepcopy(saved[-1]) if saved else default

    async def ask(
        self, prompt: str, *, system: str = "", model: str | None = None
    ) -> AssistantMessage:
        """One request, apart from the conversation. It counts towards `--max-cost`."""
        agent = self.agent
        chosen = agent.models.choose(model)[0] if model else agent.model
        request = Request(chosen, system, [UserMessage(content=prompt)])
        agent.budget.check()
        answer = blank_answer(request)
        try:
            await agent.models.respond(request, answer, lambda event: None)
        finally:
            agent.budget.cost += answer.usage.cost.total
        return answer

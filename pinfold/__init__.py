"""A coding agent and codemode executor whose tools run behind a real boundary.

The names here load on first use, so that `pinfold.codemode` and `pinfold.isolation` stay cheap.
"""

# Nothing is imported here, not even `typing`: under `python -m pinfold` this file runs while the
# working folder is still first on the path.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from pinfold.core.events import Event as Event
    from pinfold.core.messages import Image as Image
    from pinfold.core.session import SessionError as SessionError
    from pinfold.core.tool import Arguments as Arguments
    from pinfold.core.tool import Tool as Tool
    from pinfold.core.tool import ToolContext as ToolContext
    from pinfold.core.tool import ToolError as ToolError
    from pinfold.core.tool import ToolResult as ToolResult
    from pinfold.errors import SetupError as SetupError
    from pinfold.harness.agent import Agent as Agent
    from pinfold.harness.function_tool import FunctionTool as FunctionTool
    from pinfold.harness.runs import AgentBusy as AgentBusy
    from pinfold.harness.runs import Outcome as Outcome
    from pinfold.harness.sdk import open_agent as open_agent
    from pinfold.isolation import Policy as Policy

__version__ = "0.1.0"

_HOMES = {
    "Agent": "harness.agent",
    "AgentBusy": "harness.runs",
    "Arguments": "core.tool",
    "Event": "core.events",
    "FunctionTool": "harness.function_tool",
    "Image": "core.messages",
    "Outcome": "harness.runs",
    "Policy": "isolation",
    "SessionError": "core.session",
    "SetupError": "errors",
    "Tool": "core.tool",
    "ToolContext": "core.tool",
    "ToolError": "core.tool",
    "ToolResult": "core.tool",
    "open_agent": "harness.sdk",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __all__ = list(_HOMES)

    def __getattr__(name):
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'pinfold' has no attribute {name!r}")
        return getattr(import_module(f"pinfold.{_HOMES[name]}"), name)

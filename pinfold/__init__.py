"""A coding agent and codemode executor whose tools run behind a real boundary.

The names here load on first use, so that `pinfold.codemode` and `pinfold.isolation` stay cheap;
`__init__.pyi` has their types. This file imports nothing, since under `python -m pinfold` it runs
while the working folder is still first on the path.
"""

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
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'pinfold' has no attribute {name!r}")
    return getattr(import_module(f"pinfold.{_HOMES[name]}"), name)

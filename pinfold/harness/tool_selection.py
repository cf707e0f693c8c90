"""Which tools the model is offered, and which its scripts can reach."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.options import ToolChoice
from pinfold.isolation import Notice
from pinfold.isolation.plan import Notify

DEFAULT = ("read", "bash", "edit", "write", "codemode")
SEARCH = ("grep", "find", "ls")
SHELLS = ("bash", "powershell")
MCP_RESOURCES = ("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")


class Selection(NamedTuple):
    offered: list[str]
    reachable: list[str]
    """Those on offer, and the search tools unless the user took them away."""


def select_tools(
    choice: ToolChoice, configured: Sequence[str] | None, usable: Collection[str], notify: Notify
) -> Selection:
    """`configured` is the `defaultTools` setting; `usable`, the built-in tools that work here."""
    custom = [tool.name for tool in choice.custom]
    known = list(dict.fromkeys([*DEFAULT, *SEARCH, *SHELLS, *custom]))
    for entry in (*map(_name, choice.only or ()), *choice.exclude):
        if fault := _fault(entry, known):
            raise SetupError(fault)
    for entry in map(_name, configured or ()):
        # The settings may be Pi's too, and name a tool that only it has.
        if fault := _fault(entry, known):
            notify(Notice("warning", f"In the setting defaultTools: {fault}"))
    for name in SHELLS:
        if name not in (*usable, *custom) and {name, f"+{name}"} & set(choice.only or ()):
            raise SetupError(
                f"This sandbox has no {name}. Drop the tool, or use another --sandbox."
            )

    # True: offered. False: for scripts alone. Absent: taken away.
    tools = {}
    if choice.builtin:
        search = {name: False for name in SEARCH if f"-{name}" not in (configured or ())}
        tools = search | _adjusted(dict.fromkeys(DEFAULT, True), configured, known)
    if "bash" not in usable and tools.get("bash"):
        tools |= {name: True for name in SEARCH if name in tools}
    tools = _adjusted(tools | dict.fromkeys(custom, True), choice.only, known)
    excluded = _matching(choice.exclude, known)
    reachable = [n for n in known if n in tools and n in (*usable, *custom) and n not in excluded]
    return Selection([name for name in reachable if tools[name]], reachable)


def _adjusted(
    tools: dict[str, bool], entries: Sequence[str] | None, known: list[str]
) -> dict[str, bool]:
    """Plain names replace the selection; `+name` and `-name` then change it, in order."""
    if entries is None:
        return tools
    plain = [entry for entry in entries if not entry.startswith(("+", "-"))]
    tools = dict.fromkeys(_matching(plain, known), True) if plain or not entries else dict(tools)
    for entry in entries:
        for name in _matching([entry[1:]], known):
            if entry.startswith("+"):
                tools[name] = True
            elif entry.startswith("-"):
                tools.pop(name, None)
    return tools


def _matching(patterns: Sequence[str], known: list[str]) -> list[str]:
    return [name for name in known if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _name(entry: str) -> str:
    return entry[1:] if entry.startswith(("+", "-")) else entry


def _fault(name: str, known: list[str]) -> str | None:
    # Which tools the MCP servers have is known only once they have connected.
    if "*" in name or name in known or name.startswith("mcp__") or name in MCP_RESOURCES:
        return None
    return f"There is no tool {name!r}.{did_you_mean(name, known)} The tools: {', '.join(known)}."

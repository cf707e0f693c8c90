"""What `--tools` and `--exclude-tools` leave of tools whose names are not known in advance."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from pinfold.harness.options import ToolChoice
from pinfold.tools.mcp import PREFIX


class Selection:
    def __init__(self, choice: ToolChoice) -> None:
        only = choice.only or ()
        plain = [entry for entry in only if not entry.startswith(("+", "-"))]
        is_allowlist = choice.only is not None and (plain or not only)
        changes = [(entry[1:], entry[0] == "+") for entry in only if entry not in plain]
        rules = [
            ("*", not is_allowlist),
            *((entry, True) for entry in plain),
            *changes,
            *((entry, False) for entry in choice.exclude),
        ]
        # The last one that matches decides. In a tool's name, a server's `-` is `_`.
        self._rules = [(pattern.replace("-", "_"), allow) for pattern, allow in reversed(rules)]

    def allows(self, tool: str) -> bool:
        return next(allow for pattern, allow in self._rules if fnmatchcase(tool, pattern))

    def may_allow(self, namespace: str) -> bool:
        """Whether any tool of a server could be allowed."""
        start = f"{namespace}__"
        for pattern, allow in self._rules:
            head = pattern.partition("*")[0]
            if allow and (head.startswith(start) or ("*" in pattern and start.startswith(head))):
                return True
            if not allow and pattern.endswith("*") and fnmatchcase(start, pattern):
                return False
        return False

    def unmatched(self, start: str, names: Iterable[str]) -> list[str]:
        """The entries that begin with `start`, and yet fit none of the names."""
        known = list(names)
        entries = [pattern for pattern, _ in self._rules if pattern.startswith(start)]
        return [entry for entry in entries if not any(fnmatchcase(name, entry) for name in known)]

    def without_server(self, namespaces: Iterable[str]) -> list[str]:
        """The entries for MCP tools that can mean none of these servers."""
        starts = [f"{namespace}__" for namespace in namespaces]
        heads = {pattern: pattern.partition("*")[0] for pattern, _ in self._rules}
        return [
            pattern
            for pattern, head in heads.items()
            if head.startswith(PREFIX)
            and head != PREFIX
            and not any(
                head.startswith(s) or ("*" in pattern and s.startswith(head)) for s in starts
            )
        ]

"""The system prompt and tools, which a session records as a series of changes."""

from collections.abc import Sequence

from pinfold.core.messages import Json, ToolSpec, text_of
from pinfold.core.session.messages import SystemMessage

# Pi replaces or removes sections by name, but can never take back `content`. So the whole prompt
# is one section, under the name of Pi's first: Pi then ends up with just its own, in its order.
_SECTION = "preamble"


class PromptState:
    """What a branch's system messages add up to."""

    def __init__(self) -> None:
        self._content: list[str] = []
        self._sections: dict[str, str] = {}
        self.tools: dict[str, Json] = {}

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self._content, *self._sections.values()]))

    def apply(self, change: SystemMessage) -> None:
        if content := text_of(change.content):
            self._content.append(content)
        for name, text in (change.sections or {}).items():
            if text is None:
                self._sections.pop(name, None)
            else:
                self._sections[name] = text
        for tool in change.tools_removed or ():
            self.tools.pop(str(tool.get("name")), None)
        self.tools.update((str(tool.get("name")), tool) for tool in change.tools_added or ())

    def change_to(self, system: str, specs: Sequence[ToolSpec]) -> SystemMessage | None:
        """The message that leads to this prompt and these tools; None if they are in force."""
        sections: dict[str, str | None] = {n: None for n in self._sections if n != _SECTION}
        if self._sections.get(_SECTION) != system:
            sections[_SECTION] = system
        tools = {spec.name: spec.to_json() for spec in specs}
        added = [tool for name, tool in tools.items() if self.tools.get(name) != tool]
        removed = [{"name": name} for name, tool in self.tools.items() if tools.get(name) != tool]
        if not (sections or added or removed):
            return None
        return SystemMessage(
            sections=sections or None, tools_added=added or None, tools_removed=removed or None
        )

    def checkpoint(self) -> SystemMessage | None:
        """One message that stands for all so far; None if there were none."""
        if not (self._content or self._sections or self.tools):
            return None
        return SystemMessage(
            content="\n\n".join(self._content),
            sections=dict(self._sections) or None,
            tools_added=list(self.tools.values()) or None,
        )

"""The events that only extensions get. They also get those of `pinfold.core.events`.

A handler sets an event's `changeable` fields to transform what happens, and the next one sees that.
It returns the event's `result` to decide, and then no later handler is asked.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, dataclass_transform, get_args, get_origin

from pinfold.core.compaction import Compaction, Summary
from pinfold.core.events import CompactionReason, Event
from pinfold.core.messages import Image, Json, ModelMessage, Text, text_of
from pinfold.core.model import Model
from pinfold.core.session import CustomMessage, Message
from pinfold.core.tool import ToolResult
from pinfold.harness.hooks import EndReason, InputSource, StartReason
from pinfold.isolation.trust import Standing

# Results


class Block(NamedTuple):
    reason: str
    terminate: bool = False
    """Also end the run, once this turn's other calls are answered."""


class Cancel(NamedTuple):
    reason: str = "An extension cancelled this."


class Handled:
    """The line needs nothing more, and does not reach the model."""


class Trust(NamedTuple):
    trusted: bool
    remember: bool = False


class Output(NamedTuple):
    """What a command gave that the handler has run itself."""

    text: str
    exit_code: int = 0


@dataclass_transform(eq_default=False)
class _Fields(Event):
    """Takes its annotated fields in order. To make this many dataclasses would slow every start."""

    def __init__(self, *values: object) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=True))

    if not TYPE_CHECKING:  # With it, a type checker would let any name pass.

        def __setattr__(self, name: str, value: object) -> None:
            # To ignore `event.block = True`, or a new `event.content`, would defeat a guard.
            if name not in (changeable := getattr(self, "changeable", ())):
                raise AttributeError(
                    f"Setting event.{name} has no effect. "
                    f"What {self.type} lets you change: {', '.join(changeable) or 'nothing'}."
                )
            super().__setattr__(name, value)


# Start-up


class ProjectTrust(_Fields):
    type = "project_trust"
    result = Trust
    folder: Path
    resources: tuple[str, ...]
    digest: str
    standing: Standing


class ResourcesDiscover(_Fields):
    """Add to the lists. A relative path starts at the extension's folder."""

    type = "resources_discover"
    changeable = ("skill_paths", "prompt_paths", "theme_paths")
    skill_paths: list[Path | str]
    prompt_paths: list[Path | str]
    theme_paths: list[Path | str]


# A run


class Input(_Fields):
    type = "input"
    changeable = ("text", "images")
    result = Handled
    text: str
    images: list[Image]
    source: InputSource


class BeforeAgentStart(_Fields):
    type = "before_agent_start"
    changeable = ("system_prompt", "messages")
    prompt: str
    system_prompt: str
    """For this run."""
    messages: list[CustomMessage]
    """They follow the prompt, and stay in the session."""


class Context(_Fields):
    """A copy of what one request is about to send. The session does not change."""

    type = "context"
    changeable = ("system_prompt", "messages")
    system_prompt: str
    messages: list[ModelMessage]


class BeforeProviderHeaders(_Fields):
    type = "before_provider_headers"
    changeable = ("headers",)
    model: Model
    headers: dict[str, str]


class BeforeProviderRequest(_Fields):
    type = "before_provider_request"
    changeable = ("payload",)
    model: Model
    payload: Json


class AfterProviderResponse(_Fields):
    type = "after_provider_response"
    status: int
    headers: dict[str, str]


class ProviderStreamEvent(_Fields):
    type = "provider_stream_event"
    data: Json


class AgentBeforeSettle(Event):
    """To make the run go on, queue a message."""

    type = "agent_before_settle"


class ModelSelect(_Fields):
    type = "model_select"
    model: Model
    previous_model: Model


class ThinkingLevelSelect(_Fields):
    type = "thinking_level_select"
    level: str


class UiPromptStart(_Fields):
    """An extension's dialog waits for the person."""

    type = "ui_prompt_start"
    title: str


class UiPromptEnd(_Fields):
    type = "ui_prompt_end"
    title: str


# Tools


class ToolCallEvent(_Fields):
    type = "tool_call"
    changeable = ("input",)
    result = Block
    tool_call_id: str
    tool_name: str
    input: Json
    parent_tool_call_id: str | None
    """Set if a script, or another tool, makes the call."""


class ToolResultEvent(_Fields):
    type = "tool_result"
    changeable = ("text", "output")
    tool_call_id: str
    tool_name: str
    input: Json
    parent_tool_call_id: str | None
    output: ToolResult

    @property
    def text(self) -> str:
        """The output's text. Setting it keeps the images."""
        return text_of(self.output.content)

    @text.setter
    def text(self, text: str) -> None:
        images = (block for block in self.output.content if isinstance(block, Image))
        self.output.content = [Text(text=text), *images]


class UserBash(_Fields):
    """The user's own command, once `tool_call` has let it pass."""

    type = "user_bash"
    result = (Block, Output)
    command: str
    exclude_from_context: bool


# Sessions


class SessionStart(_Fields):
    type = "session_start"
    reason: StartReason
    previous_session_file: Path | None


class SessionShutdown(_Fields):
    type = "session_shutdown"
    reason: EndReason


class SessionBeforeSwitch(_Fields):
    type = "session_before_switch"
    result = Cancel
    target_session_file: Path | None
    """None for a new session."""


class SessionBeforeFork(_Fields):
    type = "session_before_fork"
    result = Cancel
    entry_id: str | None


class SessionBeforeCompact(_Fields):
    type = "session_before_compact"
    result = (Cancel, Summary)
    reason: CompactionReason
    instructions: str | None
    messages: Sequence[Message]
    """What the summary stands in for, beginning with the last summary if there is one."""
    transcript: str
    """The same as plain text, with long tool results cut."""


class SessionCompact(_Fields):
    type = "session_compact"
    reason: CompactionReason
    compaction: Compaction


class SessionCompactFailed(_Fields):
    type = "session_compact_failed"
    reason: CompactionReason
    error_message: str | None
    """None if it was aborted."""


class SessionBeforeTree(_Fields):
    type = "session_before_tree"
    result = (Cancel, Summary)
    target_id: str
    wants_summary: bool
    instructions: str | None
    transcript: str
    """Of the branch that is left."""


class SessionTree(_Fields):
    type = "session_tree"
    new_leaf_id: str | None
    old_leaf_id: str | None


def decisions(event: Event) -> Any:
    """The types that a handler of this event may return, for `isinstance`."""
    return getattr(event, "result", ())


def check_fields(event: Event) -> None:
    """Raise `TypeError` for a field that a handler has filled with the wrong thing."""
    for name, hint in type(event).__annotations__.items():
        value = getattr(event, name)
        kind: Any = get_origin(hint) or hint
        if kind in (str, list, dict, ToolResult) and not isinstance(value, kind):
            raise TypeError(f"event.{name} must be a {kind.__name__}, not {type(value).__name__}")
        if kind is ToolResult:
            value, hint, kind = value.content, list[Text | Image], list
        for item in value if kind is list else ():
            if not isinstance(item, *get_args(hint)):
                raise TypeError(f"event.{name} cannot hold a {type(item).__name__}")

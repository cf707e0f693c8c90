"""The points at which extensions have a say. Here they have none: that costs a run nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from pinfold.core.compaction import Summary
from pinfold.core.dispatcher import Dispatcher
from pinfold.core.events import CompactionReason, Emit, Event
from pinfold.core.messages import AssistantMessage, Image, UserMessage
from pinfold.core.model import Model, Provider, Request
from pinfold.core.providers.client import Tap
from pinfold.core.session import Item, Message
from pinfold.core.tool import Tool
from pinfold.errors import SetupError

InputSource = Literal["interactive", "rpc", "extension"]
StartReason = Literal["startup", "reload", "new", "resume", "fork"]
EndReason = Literal["quit", "reload", "new", "resume", "fork"]


class Cancelled(SetupError):
    """An extension stopped what the user asked for. Nothing has changed."""


class Hooks:
    """`extensions.hooks.ExtensionHooks` turns each of these into its event."""

    tap: Tap | None = None

    def guard(self, dispatcher: Dispatcher) -> None:
        """Put the tool hooks on the road of every call."""

    def release(self, dispatcher: Dispatcher) -> None:
        """Take them off again."""

    def watch(self, event: Event) -> None:
        """Pass on one of the agent's events."""

    async def caught_up(self) -> None:
        """Return once the handlers have dealt with all that has happened so far."""

    # A run

    async def input(
        self, text: str, images: Sequence[Image], source: InputSource
    ) -> tuple[str, Sequence[Image]] | None:
        """What the user's line becomes. None if it has been dealt with."""
        return text, images

    async def before_run(
        self, prompt: UserMessage, system_prompt: Callable[[], str]
    ) -> tuple[Sequence[Message], str | None]:
        """Messages to follow the prompt, and another system prompt for this run."""
        return (), None

    async def respond(
        self, provider: Provider, request: Request, answer: AssistantMessage, emit: Emit
    ) -> None:
        await provider.respond(request, answer, emit)

    async def may_go_on(self) -> bool:
        """Asked after each turn."""
        return True

    async def before_settle(self) -> None:
        """The run ends unless a message is queued by the time this returns."""

    def users_shell(self, bash: Tool, exclude_from_context: bool) -> Tool:
        """The tool that runs a command of the user's own."""
        return bash

    def model_selected(self, model: Model, previous: Model) -> None: ...

    # Sessions. Those named `before` may raise `Cancelled`.

    def session_started(self, reason: StartReason, previous: Path | None = None) -> None: ...

    async def session_ending(self, reason: EndReason) -> None: ...

    async def before_switch(self, target: Path | None) -> None: ...

    async def before_fork(self, entry_id: str | None) -> None: ...

    async def before_compact(
        self, reason: CompactionReason, instructions: str | None, older: Sequence[Item]
    ) -> Summary | None:
        """A summary to use in place of the model's."""
        return None

    async def before_tree(
        self, entry_id: str, summarise: bool, instructions: str | None, left: Sequence[Item]
    ) -> Summary | None:
        return None

    def moved(self, new_leaf_id: str | None, old_leaf_id: str | None) -> None: ...

"""The interface's one consumer of the agent's events. It turns them into blocks and progress."""

from collections.abc import Callable
from functools import partial

from pinfold.cli.tui.calls import Call, UserCommand
from pinfold.cli.tui.messages import MessageBlocks, prose_of, summary
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.footer import short
from pinfold.cli.tui.parts.markdown import Markdown, Thought
from pinfold.cli.tui.parts.transcript import Block
from pinfold.core import events
from pinfold.core.compaction import Compaction
from pinfold.core.messages import (
    AssistantMessage,
    Json,
    ToolResultMessage,
    UserMessage,
)
from pinfold.core.session import (
    Session,
)
from pinfold.core.session.messages import message_of
from pinfold.core.tool import ToolResult
from pinfold.harness.agent import Agent


class Feed:
    def __init__(self, agent: Agent, display: Display) -> None:
        self._agent, self._display = agent, display
        self.commands: dict[str | None, UserCommand] = {}
        """The user's own commands that are running, by their id."""
        self._streaming: dict[int, Markdown] = {}
        """The answer's blocks so far, by their place in it."""
        self._blocks = MessageBlocks(agent.project.cwd, agent.extensions)
        self._running: dict[str, Call] = {}
        self.session: Session | None = None
        """The one whose history was last asked for."""
        self._work = partial(display.set_work, self)

    def history(self) -> list[Block]:
        """The blocks for the session as it stands. None is drawn until it is in sight."""
        if self.session is not self._agent.session:
            self.session = self._agent.session
            self.session.on_append = partial(self._appended, self.session.on_append)
        return [block for message in self._agent.messages for block in self._blocks.of(message)]

    def _appended(self, announce: Callable[[Json], None] | None, entry: Json) -> None:
        """An extension's message may enter the session with no event."""
        if announce:
            announce(entry)
        if entry["type"] == "custom_message" and (message := message_of(entry)):
            for block in self._blocks.of(message):
                self._display.add(block)

    def __call__(self, event: events.Event) -> None:
        if getattr(event, "parent_tool_call_id", None) is None:
            self._show(event)
            self._show_work(event)
            self._display.changed()

    def _show(self, event: events.Event) -> None:
        display = self._display
        match event:
            case events.MessageUpdate():
                self._stream(event)
            case events.MessageEnd(message=AssistantMessage() as answer):
                for index in self._streaming:
                    self._end_prose(answer, index)
                for block in self._blocks.of_answer(answer, self._streaming):
                    display.add(block)
                self._streaming = {}
            case events.MessageEnd(message=message) if isinstance(
                message, UserMessage | ToolResultMessage
            ):
                for block in self._blocks.of(message):
                    display.add(block)
            case events.ToolExecutionStart(tool_call_id=call_id):
                self._blocks.asked.pop(call_id, None)
                self._running[call_id] = self._blocks.call(event.tool_name, event.args)
                display.add(self._running[call_id])
            case events.ToolExecutionUpdate(tool_call_id=call_id) if call_id in self._running:
                self._running[call_id].update(event.partial_result)
            case events.ToolExecutionEnd(tool_call_id=call_id) if call_id in self._running:
                self._running.pop(call_id).finish(event.result, event.duration_ms)
            case events.BashExecutionUpdate() if event.id in self.commands:
                self.commands[event.id].append(event.delta)
            case events.CompactionEnd(result=Compaction() as done):
                sizes = f"{short(done.tokens_before)} → {short(done.estimated_tokens_after)} tokens"
                display.add(summary("Compacted", sizes, done.summary))
            case events.CompactionEnd(error_message=str(error)) if event.reason == "threshold":
                display.note(f"Compaction failed. {error}", "warning")
            case events.AutoRetryStart():
                display.note(event.error_message, "warning")
            case events.AgentSettled():
                self._settle(event)

    def _show_work(self, event: events.Event) -> None:
        match event:
            case events.TurnStart() | events.SummarizationRetryFinished() if (
                self._agent.is_streaming
            ):
                self._work("Waiting for the model")
            case events.MessageUpdate(change={"type": "thinking_start"}):
                self._work("Thinking")
            case events.MessageUpdate(change={"type": "text_start"}):
                self._work("Answering")
            case events.MessageUpdate(change={"type": "toolcall_start"}):
                self._work("Writing a call")
            case events.ToolExecutionStart() | events.ToolExecutionEnd() if self._running:
                names = dict.fromkeys(call.name for call in self._running.values())
                self._work(f"Running {', '.join(names)}")
            case events.CompactionStart():
                self._work("Compacting")
            case events.AutoRetryStart() if self._agent.is_streaming:
                attempt = f"{event.attempt} of {event.max_attempts}"
                self._work(f"Retry {attempt}, after {event.delay_ms / 1000:.0f}s")
            case events.CompactionEnd() | events.AgentSettled():
                self._work("Waiting for the model" if self._agent.is_streaming else None)

    def _stream(self, event: events.MessageUpdate) -> None:
        kind, _, step = event.change["type"].partition("_")
        index = event.change["contentIndex"]
        if kind not in ("text", "thinking"):
            return
        if index not in self._streaming:
            self._streaming[index] = (Markdown if kind == "text" else Thought)(is_done=False)
            self._display.add(self._streaming[index])
        if step == "delta":
            self._streaming[index].append(event.change["delta"])
        elif step == "end":
            self._end_prose(event.message, index)

    def _end_prose(self, answer: AssistantMessage, index: int) -> None:
        if not self._streaming[index].is_done:
            self._streaming[index].finish("".join(map(prose_of, answer.content[index : index + 1])))

    def _settle(self, event: events.AgentSettled) -> None:
        # A block that never ended would keep all after it out of the scrollback.
        for call in self._running.values():
            call.finish(ToolResult(is_error=True), None)
        self._running.clear()
        if event.error_message:
            self._display.note(event.error_message, "error")
        elif event.aborted:
            self._display.note("Stopped.")

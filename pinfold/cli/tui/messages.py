"""How each kind of message in a session looks."""

from collections.abc import Container
from functools import partial
from itertools import islice
from pathlib import Path

from pinfold.cli.tui.calls import OUTPUT_LINES, Call, UserCommand
from pinfold.cli.tui.parts import output
from pinfold.cli.tui.parts.blocks import Drawn, Note, Prompt
from pinfold.cli.tui.parts.footer import short
from pinfold.cli.tui.parts.images import picture
from pinfold.cli.tui.parts.markdown import Markdown, Thought
from pinfold.cli.tui.parts.text import one_line
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.parts.transcript import Block
from pinfold.core.messages import (
    AssistantMessage,
    Image,
    Record,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from pinfold.core.session import (
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Session,
)
from pinfold.core.session.context import read_item
from pinfold.core.tool import ToolResult
from pinfold.harness.extensions import Extensions

PREVIEWED_ENTRIES = 30


class MessageBlocks:
    """Give it messages in their order, since a result is drawn with its call."""

    def __init__(self, cwd: Path, extensions: Extensions | None) -> None:
        self._cwd, self._extensions = cwd, extensions
        self.asked: dict[str, ToolCall] = {}
        """The last answer's calls that have not begun."""

    def of(self, message: Record) -> list[Block]:
        match message:
            case UserMessage(content=content):
                images = [block.data for block in content if isinstance(block, Image)]
                return [Prompt(text_of(content)), *(Drawn(partial(picture, i)) for i in images)]
            case AssistantMessage(stop_reason="error", error_message=str(error)):
                return [*self.of_answer(message), Note(error, "error")]
            case AssistantMessage():
                return self.of_answer(message)
            case ToolResultMessage() if asked := self.asked.pop(message.tool_call_id, None):
                call = self.call(asked.name, asked.arguments)
                result = ToolResult(message.content, message.details, message.is_error)
                call.finish(result, message.duration_ms)
                return [call]
            case BashExecution():
                return [UserCommand(message)]
            case CustomMessage(display=True):
                return [Drawn(partial(self._draw_custom, message))]
            case CompactionSummary():
                return [
                    summary("Compacted", f"{short(message.tokens_before)} tokens", message.summary)
                ]
            case BranchSummary():
                return [summary("Summary", "of the branch that was left", message.summary)]
        return []

    def of_answer(self, answer: AssistantMessage, streamed: Container[int] = ()) -> list[Block]:
        """The blocks that were not streamed."""
        self.asked = {call.id: call for call in answer.tool_calls}
        return [
            (Markdown if isinstance(block, Text) else Thought)(prose_of(block))
            for index, block in enumerate(answer.content)
            if index not in streamed and not isinstance(block, ToolCall)
        ]

    def call(self, name: str, arguments: object) -> Call:
        renderer = self._extensions.registry.tool_renderers.get(name) if self._extensions else None
        return Call(name, arguments, self._cwd, renderer)

    def _draw_custom(self, message: CustomMessage, look: Look) -> list[str]:
        renderers = self._extensions.registry.message_renderers if self._extensions else {}
        renderer = renderers.get(message.custom_type)
        mark = (look.theme["customMessageLabel"], "◆ ")
        lines = output.heading(mark, one_line(message.custom_type), [], look)
        if renderer and (own := renderer(message, look.expanded)) is not None:
            from pinfold.cli.tui.parts.renderables import rendered

            return lines + rendered(own, look)
        return lines + output.output(text_of(message.content), look, 20, role="customMessageText")


class Preview(Block):
    """The end of a session, shown while all the rest is read. It leaves nothing behind."""

    def __init__(self, session: Session) -> None:
        tree, blocks = session.tree, MessageBlocks(Path.cwd(), None)
        last = [*islice(tree.ancestry(tree.number_of(session.leaf_id)), PREVIEWED_ENTRIES)]
        items = filter(None, (read_item(tree, number) for number in reversed(last)))
        self._blocks = [block for item in items for block in blocks.of(item.message)]
        self.is_done = False

    def withdraw(self) -> None:
        self._blocks, self.is_done = [], True

    def draw(self, look: Look) -> list[str]:
        drawn = filter(None, (block.settled(look) for block in self._blocks))
        return [line for lines in drawn for line in (*lines, "")][:-1]


def prose_of(block: object) -> str:
    if isinstance(block, Thinking):
        return block.thinking
    return block.text if isinstance(block, Text) else ""


def summary(title: str, about: str, text: str) -> Block:
    def draw(look: Look) -> list[str]:
        mark, subject = (
            (look.theme["customMessageLabel"], "◆ "),
            [(look.theme["muted"], f" {about}")],
        )
        return output.heading(mark, title, subject, look) + output.output(text, look, OUTPUT_LINES)

    return Drawn(draw)

"""Carries out a client's commands in the order they came, and passes on the agent's events."""

import asyncio
import traceback
from collections.abc import Awaitable

from pinfold.cli.console import tell
from pinfold.cli.rpc import protocol
from pinfold.cli.rpc.channel import Channel
from pinfold.cli.rpc.commands import COMMANDS
from pinfold.cli.rpc.protocol import Data, Later, Refusal
from pinfold.cli.rpc.ui import ClientUI
from pinfold.cli.signals import begin_clean_up
from pinfold.core.compaction import CompactionError
from pinfold.core.messages import Json
from pinfold.core.session import SessionError
from pinfold.core.tool import ToolError
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.agent import Agent
from pinfold.harness.runs import AgentBusy

_EXPECTED = (Refusal, AgentBusy, CompactionError, SessionError, SetupError, ToolError, OSError)


class Server:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.ui = ClientUI(channel.send)
        self._commands: asyncio.Queue[Json | Refusal | None] = asyncio.Queue()
        # Already now: an extension may have a question before there is an agent.
        self._reading = asyncio.create_task(self._read())

    async def serve(self, agent: Agent) -> None:
        """Until the input ends, or nobody reads the output. What is under way is then aborted."""
        agent.subscribe(lambda event: self.channel.send(event.to_json()))
        late: set[asyncio.Task[None]] = set()
        working = asyncio.create_task(self._work(agent, late))
        self.channel.finished.add_done_callback(lambda _: working.cancel())
        try:
            await asyncio.wait([working])
        finally:
            begin_clean_up()  # Process managers close stdin and send SIGTERM together.
            self._reading.cancel()
            self.ui.close()
            working.cancel()
            await agent.close()
            await asyncio.wait([self._reading, working, *late])
        if not working.cancelled():
            working.result()

    async def _read(self) -> None:
        while (line := await self.channel.receive()) is not None:
            if not line.strip():
                continue
            try:
                record = protocol.parse(line)
            except Refusal as refusal:
                self._commands.put_nowait(refusal)
            else:
                # An answer does not wait its turn, since a command may be waiting for it.
                is_answer = record.get("type") == "extension_ui_response"
                (self.ui.receive if is_answer else self._commands.put_nowait)(record)
        self.ui.close()
        self._commands.put_nowait(None)

    async def _work(self, agent: Agent, late: set[asyncio.Task[None]]) -> None:
        async def respond(command: Json, work: Awaitable[Data]) -> None:
            # Nothing may yield between the work's end and its response, which so comes before
            # the first event of a run that it has started.
            try:
                data = await work
                if isinstance(data, Later):
                    late.add(task := asyncio.create_task(respond(command, data.data)))
                    task.add_done_callback(late.discard)
                else:
                    self.channel.send_line(protocol.success(command, data))
            except Exception as error:
                self.channel.send_line(protocol.failure(command, _explain(error)))

        while (command := await self._commands.get()) is not None:
            if isinstance(command, Refusal):
                self.channel.send_line(protocol.failure({}, str(command)))
            else:
                await respond(command, _carry_out(agent, command))
            # Let what it started begin, so that the next command finds it under way.
            await asyncio.sleep(0)


async def _carry_out(agent: Agent, command: Json) -> Data:
    name = command.get("type")
    if not isinstance(name, str):
        raise Refusal('A command needs a "type", as in {"type": "get_state"}.')
    if name not in COMMANDS:
        raise Refusal(f"Unknown command: {name[:100]}.{did_you_mean(name[:100], COMMANDS)}")
    handler = COMMANDS[name]
    return await handler(agent, **protocol.arguments_for(handler, command))


def _explain(error: Exception) -> str:
    if isinstance(error, _EXPECTED):
        return str(error)
    tell("".join(traceback.format_exception(error)))
    return f"Pinfold itself failed: {error!r}. The details are on stderr."

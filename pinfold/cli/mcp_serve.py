"""`pinfold mcp serve`: the tools of `pinfold run`, on this process's stdin and stdout."""

from collections.abc import AsyncIterator
from pathlib import Path

from pinfold.cli import startup
from pinfold.cli.console import show_notice
from pinfold.cli.rpc.channel import Channel, open_channel
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.notices import Notices
from pinfold.harness.opening import start_tools
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import SandboxOptions


async def serve_stdio(
    agent_dir: Path,
    options: SandboxOptions,
    wanted: ExtensionChoice,
    choice: ToolChoice,
    max_cost: float | None,
) -> None:
    notices = Notices(show_notice)
    # First, so that nothing an extension prints can reach the client.
    async with open_channel() as channel:
        extensions = await load_extensions(Path.cwd(), agent_dir, options, show_notice, wanted)
        checkpoints = Checkpoints(extensions.project, notices.receive, "mcp serve")
        async with start_tools(
            extensions, choice, notices.receive, checkpoints, max_cost=max_cost, purpose="serve"
        ) as toolbox:
            toolbox.use(["codemode"], list(toolbox.dispatcher.tools))
            toolbox.dispatcher.result_hooks.append(notices.annotate)
            toolbox.expect_script()
            from pinfold.harness.mcp.serving import Service  # While the sandbox starts.

            await toolbox.sandbox.facts()
            startup.finish()
            service = Service(toolbox, checkpoints.run, notices.watch)
            await service.serve(_lines(channel), _Output(channel))


async def _lines(channel: Channel) -> AsyncIterator[str]:
    while (line := await channel.receive()) is not None:
        yield line.decode(errors="replace")


class _Output:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def write(self, text: str) -> None:
        self._channel.send_line(text.encode())

    async def flush(self) -> None:
        """The channel's thread does that."""

"""`pinfold exec`: one command in the sandbox, with this process's stdio, signals and exit code."""

import asyncio
import codecs
import os
import select
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from pinfold.cli import startup
from pinfold.cli.console import printable, results_only, show_notice, tell
from pinfold.cli.extension_flags import LoadsExtensions, extension_choice
from pinfold.cli.flags import AgentDir, agent_folder
from pinfold.cli.sandbox_flags import with_sandbox_flags
from pinfold.cli.signals import ending_signals, run_until_signal
from pinfold.cli.trust_prompt import terminal_prompt
from pinfold.errors import SetupError
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.library import skill_files
from pinfold.harness.project import SandboxOptions, open_project_sandbox
from pinfold.isolation import Process, Sandbox, SandboxError
from pinfold.isolation.denials import LAST_WORDS, explain_output
from pinfold.isolation.link import Reader

T = TypeVar("T")
# The codes of timeout(1) and of the shell.
TIMED_OUT, CANNOT_RUN, NOT_FOUND = 124, 126, 127

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command(cls=LoadsExtensions, context_settings={"allow_interspersed_args": False})
@with_sandbox_flags
def execute(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="[--] COMMAND...", show_default=False)],
    sandbox_options: SandboxOptions,
    agent_dir: AgentDir = None,
) -> None:
    """Run one command in the sandbox. It gets no terminal, and no shell unless it is one."""
    work = _execute(command, agent_folder(agent_dir), sandbox_options, extension_choice(context))
    raise typer.Exit(run_until_signal(work))


async def _execute(
    command: list[str], agent_dir: Path, options: SandboxOptions, choice: ExtensionChoice
) -> int:
    # They have a say in trust and in the backend. The command is no tool call, and meets no hook.
    with results_only():
        extensions = await load_extensions(
            Path.cwd(), agent_dir, options, show_notice, choice, ask=terminal_prompt()
        )
    extensions.announce()
    checkpoints = Checkpoints(extensions.project, show_notice, f"exec {' '.join(command)}")
    project, skills = extensions.project, skill_files(extensions)
    async with open_project_sandbox(
        project, show_notice, checkpoints, skill_files=skills
    ) as sandbox:
        if not sandbox.backend.runs_commands:
            raise SetupError(
                f"The {sandbox.name} sandbox runs no commands. Pick one that does with "
                "--sandbox; `pinfold doctor` shows which work here."
            )
        startup.finish()
        return await _run(sandbox, command)


async def _run(sandbox: Sandbox, command: list[str]) -> int:
    async with AsyncExitStack() as stack:
        try:
            process = await stack.enter_async_context(sandbox.spawn(command, stdin=True))
        except SandboxError:
            raise
        except OSError as error:
            tell(f"pinfold: {command[0]}: {error.strerror or error}")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        for helper in (_pass_input(process), _pass_signals(process)):
            stack.callback(asyncio.create_task(helper).cancel)
        seconds = sandbox.time_limit(None)
        try:
            async with asyncio.timeout(seconds):
                _, errors = await asyncio.gather(
                    _pass_output(process.stdout, 1), _pass_output(process.stderr, 2)
                )
                exit_code = await process.wait()
        except TimeoutError:
            tell(f"pinfold: The command was ended after {seconds:g} seconds, the policy's timeout.")
            return TIMED_OUT
    explain_output(sandbox.plan, errors.decode(errors="replace"), exit_code)
    return exit_code


async def _pass_input(process: Process) -> None:
    # The command need not read its input, and we need not have any.
    with suppress(OSError):
        while data := await _off_loop(_read_input):
            await process.stdin.write(data)
    process.stdin.close()


async def _pass_output(source: Reader, descriptor: int) -> bytes:
    """Returns the end of it."""
    ending = b""
    decoder = codecs.getincrementaldecoder("utf-8")("replace") if os.isatty(descriptor) else None
    try:
        async for data in source:
            ending = (ending + data[-LAST_WORDS:])[-LAST_WORDS:]
            if decoder:
                # A carriage return stays, since progress meters need it and it can do no harm.
                data = "\r".join(map(printable, decoder.decode(data).split("\r"))).encode()
            await _off_loop(_write_all, descriptor, data)
    except BrokenPipeError:
        source.close()  # The command then meets a broken pipe, as it would without us.
    return ending


async def _pass_signals(process: Process) -> None:
    """The command decides what the first ending signal means. The second ends it."""
    loop, ending = asyncio.get_running_loop(), ending_signals()
    received: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (*ending, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        loop.add_signal_handler(number, received.put_nowait, number)
    asked_to_end = False
    with suppress(OSError):
        while not ((number := await received.get()) in ending and asked_to_end):
            asked_to_end |= number in ending
            await process.send_signal(number)
        await process.kill()


def _read_input() -> bytes:
    select.select([0], [], [])  # Our parent may have left the descriptor non-blocking.
    return os.read(0, 1 << 20)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        select.select([], [descriptor], [])
        rest = rest[os.write(descriptor, rest) :]


async def _off_loop(blocking: Callable[..., T], *arguments: object) -> T:
    """As `asyncio.to_thread`, but the exit does not wait for a call that never returns."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(blocking(*arguments))
        except OSError as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(future)

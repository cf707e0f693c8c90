"""Runs a command in a shell. `bash` and `powershell` only say how theirs is started."""

import asyncio
import codecs
import copy
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pydantic import Field

from pinfold.core.messages import Json
from pinfold.core.tool import Arguments, Tool, ToolContext, ToolResult
from pinfold.isolation import Process, Sandbox, SandboxLost
from pinfold.isolation.denials import explain_output
from pinfold.tools.capture import MAX_SCRIPT_BYTES, Capture, PlainStream
from pinfold.tools.options import ToolOptions
from pinfold.tools.paths import without_nul
from pinfold.tools.progress import Progress
from pinfold.tools.spill import SpillFile, SpillFolder
from pinfold.tools.text import encode

DEFAULT_TIMEOUT = 600


class Launch(NamedTuple):
    argv: list[str]
    stdin: str = ""


def fits_in_argv(command: str) -> bool:
    """Linux takes at most 128 KiB in one argument."""
    return len(encode(command)) < 100_000


class ShellArguments(Arguments):
    command: str
    timeout: float | None = Field(
        None, gt=0, allow_inf_nan=False, description=f"Seconds, default {DEFAULT_TIMEOUT}"
    )


class ShellTool(Tool):
    accepts = ShellArguments
    output_schema = {  # noqa: RUF012
        "type": "object",
        "properties": {
            "output": {"type": "string"},
            "exit_code": {"type": "integer"},
            "truncated": {"type": "boolean"},
            "full_output_path": {"type": "string"},
            "full_output_error": {"type": "string"},
            "wall_time_seconds": {"type": "number"},
        },
        "required": ["output", "exit_code", "truncated", "wall_time_seconds"],
    }

    def __init__(self, sandbox: Sandbox, options: ToolOptions, spills: SpillFolder) -> None:
        self._sandbox, self._options, self._spills = sandbox, options, spills
        self._on_output: Callable[[str], None] | None = None

    def streaming_to(self, on_output: Callable[[str], None]) -> Self:
        """A twin that also hands over all output as it comes, as plain text."""
        twin = copy.copy(self)
        twin._on_output = on_output
        return twin

    async def launch(self, command: str) -> Launch:
        """How to start the shell on this command."""
        raise NotImplementedError

    def validate(self, arguments: Json) -> Any:
        # Models that learnt on other agents label their commands, which does no harm.
        return super().validate({k: v for k, v in arguments.items() if k != "description"})

    async def run(self, arguments: ShellArguments, context: ToolContext) -> ToolResult:
        launch = await self.launch(without_nul(arguments.command, "A command"))
        asked = arguments.timeout or DEFAULT_TIMEOUT
        seconds = self._sandbox.time_limit(asked) or asked
        script_bytes = min(MAX_SCRIPT_BYTES, self._sandbox.policy.output)
        capture = Capture(
            SpillFile(self._spills, self.name), script_bytes if context.from_script else None
        )
        started = time.perf_counter()
        try:
            with Progress(context, lambda: ToolResult.of(capture.ending())) as progress:
                exit_code = await self._execute(launch, seconds, capture, progress)
        except TimeoutError:
            advice = "That is the policy's limit." if seconds < asked else "Raise timeout for more."
            status = f"Command timed out after {seconds:g} seconds. {advice}"
            return await _unfinished(capture, status, context)
        except SandboxLost as error:
            capture.spill.give_up("the sandbox was lost")
            return await _unfinished(capture, str(error), context)
        except asyncio.CancelledError:
            context.report(await _unfinished(capture, "", context))
            raise
        explain_output(self._sandbox.plan, capture.last_words(), exit_code)
        return await _finished(capture, exit_code, time.perf_counter() - started, context)

    async def _execute(
        self, launch: Launch, seconds: float, capture: Capture, progress: Progress
    ) -> int:
        tee = _as_text(self._on_output) if self._on_output else None

        async def collect(process: Process) -> None:
            while chunk := await process.stdout.read():
                if tee:
                    tee(chunk)
                progress.changed()
                await capture.add(chunk)

        async with self._sandbox.spawn(
            launch.argv,
            env=self._options.environment(),
            stdin=bool(launch.stdin),
            merge_stderr=True,
        ) as process:
            try:
                async with asyncio.timeout(seconds):
                    if launch.stdin:
                        with suppress(BrokenPipeError):
                            await process.stdin.write(encode(launch.stdin))
                        process.stdin.close()
                    await collect(process)
                    return await process.wait()
            except (TimeoutError, asyncio.CancelledError):
                await process.kill()
                with suppress(SandboxLost):
                    await collect(process)
                raise


def _as_text(on_output: Callable[[str], None]) -> Callable[[bytes], None]:
    stream, decoder = PlainStream(), codecs.getincrementaldecoder("utf-8")(errors="replace")

    def take(chunk: bytes) -> None:
        if text := decoder.decode(stream.feed(chunk)):
            on_output(text)

    return take


async def _finished(
    capture: Capture, exit_code: int, seconds: float, context: ToolContext
) -> ToolResult:
    await capture.finish()
    output, details = (capture.for_script(), None) if context.from_script else capture.for_model()
    status = f"Command exited with code {exit_code}" if exit_code else ""
    result = ToolResult.of(_joined(output, status) or "(no output)", details, is_error=bool(status))
    result.value = {
        "output": output,
        "truncated": capture.is_truncated,
        "exit_code": exit_code,
        "wall_time_seconds": round(seconds, 3),
    }
    if capture.spill.path:
        result.value["full_output_path"] = capture.spill.path
    elif capture.spill.error:
        result.value["full_output_error"] = capture.spill.error
    return result


async def _unfinished(capture: Capture, status: str, context: ToolContext) -> ToolResult:
    """With no exit code to give, this rejects in a script."""
    await capture.finish()
    output, details = (capture.ending(), None) if context.from_script else capture.for_model()
    text = _joined(output, status)
    return ToolResult.of(text, details, is_error=True) if text else ToolResult(is_error=True)


def _joined(output: str, status: str) -> str:
    if not (output and status):
        return output or status
    return output.removesuffix("\n") + f"\n\n{status}"

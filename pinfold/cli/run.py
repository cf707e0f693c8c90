"""`pinfold run`: one codemode script, with the tools that a model's would have, and no model."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from pinfold.cli import startup
from pinfold.cli.console import results_only, show, show_json, show_notice, tell
from pinfold.cli.extension_flags import ExtensibleCommand, extension_choice
from pinfold.cli.flags import (
    AgentDir,
    ExcludeTools,
    MaxCost,
    NoMcp,
    Tools,
    agent_folder,
    split_lists,
    taken_away,
)
from pinfold.cli.sandbox_flags import with_sandbox_flags
from pinfold.cli.signals import run_until_signal
from pinfold.cli.stdin import MAX_BYTES, read_piped
from pinfold.cli.trust_prompt import terminal_prompt
from pinfold.codemode import ImageOutput, Result, ScriptError, TextOutput
from pinfold.errors import SetupError
from pinfold.harness import files
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.opening import start_tools
from pinfold.harness.options import ToolChoice
from pinfold.harness.project import SandboxOptions
from pinfold.isolation import SandboxUnavailable, find_workspace
from pinfold.tools import run_script

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command(cls=ExtensibleCommand)
@with_sandbox_flags
def run(
    context: typer.Context,
    script: Annotated[str, typer.Argument(metavar="SCRIPT|-", show_default=False)],
    sandbox_options: SandboxOptions,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print {ok, value, output, calls, error}.")
    ] = False,
    tools: Tools = None,
    exclude_tools: ExcludeTools = None,
    no_mcp: NoMcp = False,
    max_cost: MaxCost = None,
    agent_dir: AgentDir = None,
) -> None:
    """Run one codemode script, from a file or stdin, and print its output and its value."""
    choice = ToolChoice(split_lists(tools), taken_away(exclude_tools, no_mcp))
    report = _print_json if as_json else _print_text
    folder, wanted = agent_folder(agent_dir), extension_choice(context)
    work = _run(_read(script), folder, sandbox_options, wanted, choice, max_cost, report)
    try:
        with results_only():
            raise typer.Exit(run_until_signal(work))
    except SandboxUnavailable as error:
        if as_json:
            _print_json(Result(error=ScriptError("sandbox", str(error))))
        raise


def _read(script: str) -> str:
    try:
        if script == "-":
            return files.decode(read_piped(required=True))
        return files.read_text(Path(script), find_workspace(Path.cwd()), MAX_BYTES, pipes=True)
    except OSError as error:
        raise SetupError(f"Cannot read the script {script}. {error.strerror}.") from None


async def _run(
    source: str,
    agent_dir: Path,
    options: SandboxOptions,
    wanted: ExtensionChoice,
    choice: ToolChoice,
    max_cost: float | None,
    report: Callable[[Result], None],
) -> int:
    extensions = await load_extensions(
        Path.cwd(), agent_dir, options, show_notice, wanted, ask=terminal_prompt()
    )
    checkpoints = Checkpoints(extensions.project, show_notice, f"run {source}")
    async with start_tools(
        extensions, choice, show_notice, checkpoints, max_cost=max_cost
    ) as toolbox:
        toolbox.use(["codemode"], list(toolbox.dispatcher.tools))
        toolbox.expect_script()
        await toolbox.sandbox.facts()  # A sandbox that cannot start is not the script's to catch.
        startup.finish()
        abort = asyncio.Event()
        script = asyncio.create_task(run_script(toolbox.dispatcher, source, abort))
        try:
            await asyncio.wait([script])
        finally:
            abort.set()  # After a signal, too, the output so far is printed.
            report(result := await script)
    if remark := (result.error.stack or result.error.message) if result.error else result.warning:
        tell(f"pinfold: {remark}")
    return 0 if result.ok else 1


def _print_text(result: Result) -> None:
    for item in result.output:
        if isinstance(item, TextOutput):
            show(item.text.removesuffix("\n"))
        else:
            tell(f"pinfold: Left out an image ({item.mime_type}), which --json would include.")
    if isinstance(result.value, str):
        show(result.value.removesuffix("\n"))
    elif result.has_value:
        show(json.dumps(result.value, indent=2, ensure_ascii=False))


def _print_json(result: Result) -> None:
    calls = [
        {
            "name": call.name,
            "args": call.args,
            "status": call.status,
            "durationMs": call.duration_ms,
        }
        | ({"error": call.error} if call.error else {})
        for call in result.calls
    ]
    error = result.error and {"kind": result.error.kind, "message": result.error.message}
    output = [_output_json(item) for item in result.output]
    show_json(
        {"ok": result.ok, "value": result.value, "output": output, "calls": calls, "error": error}
    )


def _output_json(item: TextOutput | ImageOutput) -> dict[str, Any]:
    if isinstance(item, ImageOutput):
        return {"type": "image", "data": item.data, "mimeType": item.mime_type}
    return {"type": "text", "text": item.text} | ({"console": True} if item.console else {})

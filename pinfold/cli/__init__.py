"""The `pinfold` command. It loads only the module of the command that was asked for."""

import os
import re
import signal
import sys
from importlib import import_module

from pinfold.cli import startup

COMMANDS = {
    "run": "Run one codemode script. Needs no model.",
    "exec": "Run one command in the sandbox.",
    "diff": "Show what a run changed.",
    "undo": "Revert a run.",
    "apply": "Take over the changes of a private copy.",
    "mcp": "Manage MCP servers, or be one.",
    "install": "Install packages of extensions, skills, templates and themes.",
    "remove": "Remove packages.",
    "update": "Update packages.",
    "list": "List packages.",
    "auth": "Manage providers' keys.",
    "image": "Build the Docker image.",
    "trust": "Decide what a project may load.",
    "doctor": "Show what works here, and that it confines.",
    "prune": "Remove what sandboxes have left behind.",
}
"""Each is a module of this package, with a typer `app`."""


def main() -> None:
    startup.begin()
    # Or the first file that we open would take a closed stream's place.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    code = _run(sys.argv[1:])
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError as error:
        code = code or _report(error)
    # Everything is closed by now, and tearing the interpreter down would only take time.
    os._exit(code)


def _run(arguments: list[str]) -> int:
    name, arguments = _split_command(arguments)
    try:
        if name or not _is_surely_interactive(arguments):
            return _invoke(name, arguments)
        from pinfold.cli.tui.early import early_display

        with early_display() as display:
            return _invoke(name, arguments, display)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        return _report(error)


def _invoke(name: str, arguments: list[str], display: object = None) -> int:
    import typer

    try:
        command = typer.main.get_command(import_module(f"{__name__}.{name or 'agent'}").app)
        startup.drop_unused_flags(command, arguments)
        with command.make_context(f"pinfold {name}".strip(), arguments, obj=display) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.Abort:
        return 128 + signal.SIGINT
    return 0


def _is_surely_interactive(arguments: list[str]) -> bool:
    """Decided before the flags are parsed, so that the prompt need not wait for that."""
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        return False
    headless = r"--(print|mode|help|version|list-models|export)(=|$)|-\w*[phv]"
    return not any(re.match(headless, argument) for argument in arguments)


def _split_command(arguments: list[str]) -> tuple[str, list[str]]:
    """The subcommand, if there is one, and its arguments. Only `--agent-dir` may precede it."""
    match arguments:
        case [name, *rest] if name in COMMANDS:
            return name, rest
        case ["--agent-dir", folder, name, *rest] if name in COMMANDS:
            os.environ["PINFOLD_DIR"] = folder
            return name, rest
    return "", arguments


def _report(error: Exception) -> int:
    """Print an error that the user can act on, and give its exit code. Any other is raised."""
    import typer

    from pinfold.cli.console import tell
    from pinfold.core.session import SessionError
    from pinfold.errors import SetupError
    from pinfold.isolation import SandboxUnavailable

    if isinstance(error, BrokenPipeError):
        return 128 + signal.SIGPIPE
    if isinstance(error, typer.TyperException):
        error.show()  # type: ignore[attr-defined]
        return 2
    if not isinstance(error, SetupError | SessionError | OSError):
        raise error
    tell(f"pinfold: {error}")
    return 2 if isinstance(error, SetupError | SessionError | SandboxUnavailable) else 1

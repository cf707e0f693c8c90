"""`-e`, `-ne`, and the flags that extensions add to a command."""

import asyncio
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from pinfold.cli.console import results_only, tell
from pinfold.cli.flags import agent_folder
from pinfold.errors import SetupError
from pinfold.harness.extensions import ExtensionChoice, load_extensions
from pinfold.harness.extensions.registry import Flag
from pinfold.harness.project import SandboxOptions

_PREFIX = "extensions:"
"""Marks the parameters that are added here, which the command's function does not take."""
_GIVEN, _NO_DISCOVERY, _TAKEN = "extension", "no-extensions", "taken flags"


class LoadsExtensions(TyperCommand):
    """A command with `-e` and `-ne`. `extension_choice` gives what they said."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.params += [
            _option(_GIVEN, list[str], "Load this extension too.", "-e", metavar="PATH"),
            _option(_NO_DISCOVERY, bool, "Load none but those of -e.", "-ne"),
        ]

    def invoke(self, ctx: Any) -> Any:
        added = {name: ctx.params.pop(name) for name in [*ctx.params] if name.startswith(_PREFIX)}
        ctx.meta[__name__] = {
            name.removeprefix(_PREFIX): value for name, value in added.items() if value is not None
        }
        return super().invoke(ctx)


class ExtensibleCommand(LoadsExtensions):
    """Also takes the extensions' flags. Only help, or a flag that we lack, has them looked up."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._add_flags(ctx, args)
        return super().parse_args(ctx, args)

    def _add_flags(self, context: typer.Context, arguments: list[str]) -> None:
        before_words = arguments[: arguments.index("--")] if "--" in arguments else arguments
        words = {word.partition("=")[0] for word in before_words}
        known = {name for param in self.params for name in (*param.opts, *param.secondary_opts)}
        wants_help = not words.isdisjoint(context.help_option_names)
        context.meta[_TAKEN] = {name[2:] for name in (*known, "--help") if name.startswith("--")}
        if not (wants_help or any(word.startswith("--") for word in words - known)):
            return
        try:
            flags = self._look_up(context, arguments)
        except SetupError as error:
            if not wants_help:
                raise
            tell(f"pinfold: {error}")
            return
        for name, flag in flags.items():
            kind, metavar = (str, "VALUE") if flag.takes_value else (bool, None)
            self.params.append(_option(name, kind, flag.help, metavar=metavar))

    def _look_up(self, context: typer.Context, arguments: list[str]) -> dict[str, Flag]:
        parser = self.make_parser(context)
        parser.ignore_unknown_options = True
        given: dict[str, Any] = parser.parse_args(list(arguments))[0]
        paths = [Path(path) for path in given.get(_PREFIX + _GIVEN, ())]
        discover = not given.get(_PREFIX + _NO_DISCOVERY)
        choice = ExtensionChoice(paths, discover, {}, context.meta[_TAKEN])
        folder = agent_folder(Path(given["agent_dir"]) if "agent_dir" in given else None)
        options = SandboxOptions(approve=False if given.get("ci") else given.get("approve"))
        with results_only():
            loading = load_extensions(Path.cwd(), folder, options, lambda notice: None, choice)
            return asyncio.run(loading).registry.flags


def extension_choice(context: typer.Context) -> ExtensionChoice:
    flags = dict(context.meta[__name__])
    paths = [Path(path) for path in flags.pop(_GIVEN, ())]
    discover = not flags.pop(_NO_DISCOVERY, False)
    return ExtensionChoice(paths, discover, flags, context.meta.get(_TAKEN, ()))


def _option(name: str, kind: Any, help: str, *aliases: str, metavar: str | None = None) -> Any:
    info = typer.Option(None, f"--{name}", *aliases, help=help, metavar=metavar)

    def model(value: Any = info) -> None:
        """Typer makes options only from a function's parameters."""

    model.__annotations__["value"] = kind | None
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(model)
    option = typer.main.get_command(app).params[0]
    option.name = _PREFIX + name
    return option

"""Work that a short-lived process can do without. None of it changes what a command does."""

import gc
import sys
from types import ModuleType
from typing import Any

from pinfold.cli import deferral, finder


def begin() -> None:
    # Start-up makes many objects and no garbage.
    gc.disable()
    _skip_pydantic_plugins()
    deferral.defer_modules()
    deferral.defer_compiling()
    finder.install()


def drop_unused_flags(command: Any, arguments: list[str]) -> None:
    """Typer builds a validator for each flag, even an absent one, whose default would do."""
    flags = {word.partition("=")[0] for word in arguments if word.startswith("-")} - {"-", "--"}
    known = {name for param in command.params for name in _spellings(param)}
    # Help and the message for an unknown flag need them all.
    if arguments and flags <= known:
        command.params = [p for p in command.params if flags & _spellings(p) or not _is_plain(p)]


def finish() -> None:
    """Turn the collector on, and spare it all that exists by now."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def _spellings(param: Any) -> set[str]:
    return {*param.opts, *param.secondary_opts}


def _is_plain(param: Any) -> bool:
    """Whether it is a flag whose absence simply means None."""
    is_lively = param.required or param.envvar or param.callback
    return param.param_type_name == "option" and param.default is None and not is_lively


def _skip_pydantic_plugins() -> None:
    """Pinfold uses none, and looking for them opens every installed package's metadata.

    PYDANTIC_DISABLE_PLUGINS would still import `importlib.metadata`, which is most of the cost.
    """
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    sys.modules.setdefault(loader.__name__, loader)

"""Calls an extension's code, and says where it went wrong if it does."""

from __future__ import annotations

import asyncio
import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pinfold.core.events import ExtensionError
from pinfold.errors import SetupError
from pinfold.harness.extensions.sources import Source


class Failure(SetupError):
    """An extension's code raised. The message has its file and line."""

    def __init__(
        self, source: Source, during: str, error: BaseException, function: object = None
    ) -> None:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
        what = f"{_place(source, error, function)}: {type(error).__name__}: {cause}".removesuffix(
            ": "
        )
        super().__init__(f"The extension {source.name} failed in {during}. {what}")
        self.event = ExtensionError(str(source.path or source.name), during, what)


@contextmanager
def blamed_on(source: Source, during: str, function: object = None) -> Iterator[None]:
    """Turn whatever the block raises into a `Failure`, but for a real cancellation.

    If no line of the extension raised it, it is laid at the first line of `function`.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        raise Failure(source, during, error, function) from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Failure(source, during, error, function) from error


async def called(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """What a function returns, whether it is sync or async."""
    returned = function(*arguments, **named)
    return await returned if inspect.isawaitable(returned) else returned


def _place(source: Source, error: BaseException, function: object) -> str:
    """The innermost line that is the extension's own."""
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    if source.code:
        own = set(map(str, source.code))
    else:
        module = source.entry if isinstance(source.entry, str) else source.entry.__module__
        top = module.partition(":")[0].partition(".")[0]
        own = {
            frame.f_code.co_filename
            for frame, _ in frames
            if str(frame.f_globals.get("__name__")).partition(".")[0] == top
        }
    places = [(file, line) for file, line in places if file in own]
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        places.append((error.filename, error.lineno or 1))
    if not places and (code := getattr(function, "__code__", None)):
        places.append((code.co_filename, code.co_firstlineno))
    return "{}:{}".format(*places[-1]) if places else str(source.path or source.name)

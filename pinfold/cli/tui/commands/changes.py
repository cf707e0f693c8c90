"""`/diff`, `/undo` and `/redo`, and the offer to take the files along on a move in the tree."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from pinfold.cli.tui.parts import output
from pinfold.cli.tui.parts.blocks import Drawn
from pinfold.cli.tui.parts.theme import Look
from pinfold.errors import SetupError

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

DIFF_LINES = 400


async def diff(app: "App", run: str) -> None:
    with app.display.working("Comparing files"):
        patch = await app.agent.checkpoints.diff(run or None)
    if patch.strip():
        app.display.add(Drawn(partial(_draw_patch, patch)))
    else:
        app.display.note("No file was changed.")


async def undo(app: "App", run: str) -> None:
    await _revert(app, run, redo=False)


async def redo(app: "App", run: str) -> None:
    await _revert(app, run, redo=True)


async def offer_files(app: "App", entry_id: str) -> Callable[[], Awaitable[None]] | None:
    """What to do to the files once the session has moved. None if the user gives the move up."""

    async def nothing() -> None: ...

    return nothing


async def _revert(app: "App", run: str, *, redo: bool) -> None:
    raise SetupError("later")


def _draw_patch(patch: str, look: Look) -> list[str]:
    return output.diff(patch, look, DIFF_LINES)

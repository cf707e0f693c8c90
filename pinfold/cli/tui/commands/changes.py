"""`/diff`, `/undo` and `/redo`, and the offer to take the files along on a move in the tree."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from pinfold.cli.tui.parts import output
from pinfold.cli.tui.parts.blocks import Drawn, more
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.parts.text import INDENT, one_line
from pinfold.cli.tui.parts.theme import Look
from pinfold.core.session import CustomMessage
from pinfold.errors import SetupError
from pinfold.isolation.checkpoints.restoring import Restoration

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

DIFF_LINES = 400
MAX_TOLD_LINES = 50
_ON_CONFLICT = [
    Choice("keep", "Go ahead, but keep the conflicting files as they are"),
    Choice("overwrite", "Go ahead, and overwrite them"),
]

Planner = Callable[..., Awaitable[Restoration | None]]
"""Takes `on_conflict`."""


async def diff(app: "App", run: str) -> None:
    with app.display.working("Comparing files"):
        review = await app.agent.checkpoints.diff(run or None)
    app.display.add(Drawn(partial(_draw_review, review)))


async def undo(app: "App", run: str) -> None:
    await _flip(app, run, "Undo", "Undid")


async def redo(app: "App", run: str) -> None:
    await _flip(app, run, "Redo", "Redid")


async def offer_files(app: "App", entry_id: str) -> Restoration | bool:
    """What to restore once the session has moved; else whether it is to move at all."""
    planner = partial(app.agent.checkpoints.plan_move, app.agent.session, entry_id)
    if not ((plan := await planner()) and plan.describe()):
        return True
    stay = Choice(True, "Leave the files as they are")
    return await _approved(app, "Files", plan, planner, "Restore them to that point", stay)


async def restore(app: "App", plan: Restoration, done: str) -> None:
    with app.display.working("Restoring files"):
        await app.agent.checkpoints.restore(plan)
    app.display.note(f"{done}\n{plan.describe()}", "success")


async def _flip(app: "App", run: str, verb: str, done: str) -> None:
    if app.agent.is_streaming:
        raise SetupError("A run is under way. Stop it first, or wait for its end.")
    planner = partial(app.agent.checkpoints.plan_undo, run or None, redo=verb == "Redo")
    with app.display.working("Comparing files"):
        first = await planner()
    plan = await _approved(app, verb, first, planner, f"{verb} it", Choice(False, "Cancel"))
    if isinstance(plan, Restoration):
        await restore(app, plan, f"{done} {_labels(plan)}")
        # Or the model would go on believing in the files as it left them.
        files = "\n".join(plan.lines[:MAX_TOLD_LINES])
        told = f"I used /{verb.lower()} on the changes of {_labels(plan)}. That did this:\n{files}"
        app.agent.add_message(
            CustomMessage(custom_type="pinfold-undo", content=told, display=False)
        )


async def _approved(
    app: "App", title: str, plan: Restoration, planner: Planner, accept: str, other: Choice
) -> Restoration | bool:
    """The plan that the user agrees to; else the value of `other`, or False."""
    doubt = "Your own edits may be among these." * plan.is_unsure
    message = "\n".join(
        filter(None, [f"The changes of {_labels(plan)}:", doubt, *plan.warnings, plan.describe()])
    )
    choices = [other, *_ON_CONFLICT] if plan.conflicts else [Choice("stop", accept), other]
    # Guarded, since planning takes a moment in which the user may have typed on.
    answer = await app.display.choose(title, choices, message=message, guarded=True)
    if answer == "stop":
        return plan
    return (await planner(on_conflict=answer) or True) if isinstance(answer, str) else bool(answer)


def _labels(plan: Restoration) -> str:
    return ", ".join(f'"{one_line(run.label, 60)}"' for run in plan.runs[:3])


def _draw_review(review: str, look: Look) -> list[str]:
    """The list of files, and then each file's patch under its name."""
    mark = (look.theme["accent"], "· ")
    summary, *patches = re.split(r"^diff --git ", review, flags=re.MULTILINE)
    lines = output.heading(mark, "Changes", [], look) + output.output(summary, look, DIFF_LINES)
    for number, patch in enumerate(patches):
        if len(lines) > DIFF_LINES and not look.expanded:
            return lines + more(len(patches) - number, look, [INDENT], "more file")
        names, _, rest = patch.partition("\n")
        header, start, hunks = f"\n{rest}".partition("\n@@")
        facts = re.sub(r"\n(index|---|\+\+\+) .*", "", header)
        # The line has the same name twice.
        name = names[len(names) // 2 + 1 :].removeprefix("b/")
        lines += ["", *output.heading(INDENT, one_line(name), [], look)]
        lines += output.diff(facts + start + hunks, look, DIFF_LINES)
    return lines

"""The lines under the editor: what the agent may touch, and what it is using up."""

from collections.abc import Sequence
from typing import NamedTuple

from pinfold.cli.tui.parts.text import (
    BOLD,
    INDENT,
    REVERSE,
    Span,
    cells_of,
    cut,
    mix,
    one_line,
    paint,
    spread,
)
from pinfold.cli.tui.parts.theme import Look


class Status(NamedTuple):
    backend: str
    confines: bool
    network: str
    is_network_open: bool
    model: str
    thinking: str
    """Empty for a model that does not think."""
    context: float
    """The part of the window in use."""
    window: int
    cost: float | None
    """None until it is added up."""
    remarks: Sequence[str] = ()


def footer(status: Status, look: Look) -> list[str]:
    """One line if all fits. In a narrow terminal only the model's name is ever shortened."""
    theme, width = look.theme, look.width
    muted, dot = theme["muted"], (theme["dim"], " · ")
    left: list[Span] = [INDENT, (theme["success"], one_line(status.backend))]
    if not status.confines:
        left[1] = (mix(theme["error"], REVERSE, BOLD), f" {left[1][1].upper()}: NO SANDBOX ")
    left += [dot, (theme["warning"] if status.is_network_open else muted, status.network)]
    model = [(muted, one_line(f"{status.model} {status.thinking}"))]
    fullness = "error" if status.context > 0.9 else "warning" if status.context > 0.7 else "muted"
    cost = "$…" if status.cost is None else f"${status.cost:.{2 if status.cost >= 1 else 3}f}"
    use = [(theme[fullness], f"{status.context:.0%} of {short(status.window)}"), dot, (muted, cost)]
    if cells_of([*left, *model, dot, *use]) + 2 <= width:
        rows = [spread(left, [*model, dot, *use], width)]
    else:
        rows = [cut(left, width), spread([INDENT, *model], use, width)]
    if status.remarks:
        rows.append(cut([INDENT, (muted, " · ".join(map(one_line, status.remarks)))], width))
    return [*map(paint, rows)]


def short(number: int) -> str:
    if number >= 1_000_000:
        return f"{number / 1_000_000:.3g}M"
    return f"{number / 1000:.0f}k" if number >= 1000 else str(number)

"""`--list-models`."""

from pinfold.cli.console import show, tell
from pinfold.core.model import Model
from pinfold.harness.models import NO_MODEL, Models

HEADINGS = ("provider", "model", "context", "max-out", "thinking", "images", "$/M in", "$/M out")


def print_models(models: Models, search: str | None = None) -> None:
    """A table of the models that are ready and have every word of `search` in their name."""
    available = models.available()
    words = (search or "").lower().split()
    found = [m for m in available if all(word in f"{m.ref} {m.name}".lower() for word in words)]
    if not found:
        tell(f"No available model matches {search!r}." if available else NO_MODEL)
        return
    rows = [HEADINGS, *sorted(map(_row, found))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    show("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _row(model: Model) -> tuple[str, ...]:
    return (
        model.provider,
        model.id,
        _tokens(model.context_window),
        _tokens(model.max_tokens),
        "yes" if model.reasoning else "no",
        "yes" if "image" in model.input else "no",
        f"{model.cost.input:g}",
        f"{model.cost.output:g}",
    )


def _tokens(count: int) -> str:
    return f"{count / 1e6:.3g}M" if count >= 999_500 else f"{count / 1e3:.3g}K"

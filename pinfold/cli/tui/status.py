"""The agent's state in words: for the footer, the header and the queue above the editor."""

from collections.abc import Sequence
from pathlib import Path

from pinfold import __version__
from pinfold.cli.tui.parts.footer import Status
from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.text import BOLD, INDENT, cells_of, cut, mix, one_line, paint, prose
from pinfold.cli.tui.parts.theme import Look
from pinfold.core.session import totals
from pinfold.harness.agent import Agent

ENTRIES_PER_FRAME = 200
"""A long session's cost is added up a little at a time, so that no key waits for it."""


def status_of(agent: Agent, allowed: Sequence[str], remarks: Sequence[str]) -> Status:
    """`allowed` is the hosts that the user has added to the policy's."""
    backend, policy, model = agent.sandbox.backend, agent.sandbox.policy, agent.model
    hosts = [*policy.allow_net, *allowed]
    is_open = not backend.confines or "*" in hosts
    network = "net open" if is_open else f"net {len(hosts)} hosts" if hosts else "net off"
    if not backend.runs_commands:
        network, is_open = "net off · no shell", False
    elif len(hosts) == 1 and not is_open:
        network = f"net {hosts[0]}" if len(hosts[0]) <= 22 else "net 1 host"
    counted = totals(agent.session, ENTRIES_PER_FRAME)
    return Status(
        backend.name,
        backend.confines,
        network + " · read-only" * policy.read_only + " · copy" * bool(agent.sandbox.copy),
        is_open,
        model.id,
        agent.thinking_level if model.reasoning else "",
        agent.session.context.tokens / model.context_window,
        model.context_window,
        counted.usage.cost.total if counted.entries == len(agent.session.tree) else None,
        remarks,
    )


def header(cwd: Path, keymap: Keymap, look: Look) -> list[str]:
    theme = look.theme
    name = [(mix(theme["accent"], BOLD), "pinfold"), (theme["dim"], f" {__version__}")]
    title = paint(cut([INDENT, *name, (theme["muted"], f"  {one_line(tidy(cwd))}")], look.width))
    hints = ["/ commands", "@ files", "! shell", f"{keymap.hint('app.exit')} quit"]
    # Each hint stays in one piece when the line wraps.
    joined = " · ".join(hint.replace(" ", "\xa0") for hint in hints)
    return [title, *(line.replace("\xa0", " ") for line in prose(joined, theme["dim"], look.width))]


def divider(title: str, look: Look) -> list[str]:
    """Sets what follows off from another session or branch above it."""
    spans = cut([(look.theme["dim"], "── "), (BOLD, one_line(title))], look.width - 1)
    return [paint([*spans, (look.theme["dim"], " ".ljust(look.width - cells_of(spans), "─"))])]


def waiting(messages: Sequence[tuple[str, str]], look: Look) -> list[str]:
    """Each message is its kind and its text."""
    theme = look.theme
    return [
        paint(cut([(theme["dim"], f"↳ {kind}: "), (theme["muted"], one_line(text))], look.width))
        for kind, text in messages
    ]


def tidy(path: Path) -> str:
    home = Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)

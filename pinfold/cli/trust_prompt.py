"""Asks the person at the terminal whether a project may load."""

import asyncio
import sys
import termios

from pinfold.cli.console import can_ask, tell
from pinfold.harness.trust import AskTrust, TrustAnswer
from pinfold.isolation.trust import Standing, TrustRequest

WHY = {
    "changed": "The project's configuration has changed since you trusted it.",
    "voided": "A sandboxed run changed the project's configuration.",
}
_CHOICES: dict[str, TrustAnswer] = {"y": "yes", "p": "parent", "o": "once", "n": "no"}


def terminal_prompt() -> AskTrust | None:
    """None unless a person can both see the question and answer it."""
    return _ask if can_ask() else None


def describe(request: TrustRequest) -> str:
    """Paths are quoted, so that no name can pass for a line of the question."""
    names = "".join(f"\n  {name!r}" for name in request.resources)
    return f"{str(request.folder)!r} would load:{names}"


async def _ask(request: TrustRequest, standing: Standing) -> TrustAnswer:
    if standing in WHY:
        tell(WHY[standing])
    tell(describe(request))
    tell("These can run code on this machine as you. Trust them?")
    tell(f"  [y] yes   [p] yes, and all in {str(request.folder.parent)!r}")
    tell("  [o] only this time   [n] never   [Enter] not now")
    # What was typed before the question appeared is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    typed = (await _next_line()).strip().lower()
    return _CHOICES.get(typed, "yes" if typed == "yes" else "skip")


async def _next_line() -> str:
    """Wait on the event loop, so that Ctrl-C still ends the run."""
    loop = asyncio.get_running_loop()
    typed = asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline()

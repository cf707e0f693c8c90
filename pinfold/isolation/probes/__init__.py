"""Tries a backend's guarantees for real, on canary files and a loopback listener of our own."""

import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.probes.guarantees import GUARANTEES
from pinfold.isolation.probes.scene import Breach, Inconclusive, NotNeeded, Scene


class Probe(NamedTuple):
    name: str
    promise: str
    attempt: Callable[[Scene], Awaitable[None]]


class Finding(NamedTuple):
    verdict: Literal["holds", "fails", "not needed", "unproven"]
    detail: str = ""


PROBES = [Probe(attempt.__name__, attempt.__doc__ or "", attempt) for attempt in GUARANTEES]


async def try_probe(probe: Probe, **options: Any) -> Finding:
    """`options` are those of `open_sandbox` that choose the backend."""
    with tempfile.TemporaryDirectory(prefix="pinfold-probe-", ignore_cleanup_errors=True) as root:
        try:
            await probe.attempt(Scene(Path(root).resolve(), options))
        except NotNeeded:
            return Finding("not needed", "it runs no commands")
        except (Breach, SandboxUnavailable) as error:
            return Finding("fails", str(error))
        except (Inconclusive, OSError) as error:
            return Finding("unproven", str(error) or "it timed out")
    return Finding("holds")

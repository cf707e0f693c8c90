"""Which backends work on this machine, and which guarantees each of them keeps."""

import asyncio
import tempfile
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends import load_backend
from pinfold.isolation.home import forget_homes
from pinfold.isolation.opening import open_sandbox
from pinfold.isolation.plan import make_plan
from pinfold.isolation.policy import Policy
from pinfold.isolation.probes import PROBES, Finding, Probe, try_probe

PROBES_AT_ONCE = 4


class Checkup(NamedTuple):
    backend: str
    problem: str | None
    """Why it does not start, with the fix."""
    confines: bool
    findings: dict[str, Finding]

    @property
    def is_green(self) -> bool:
        verdicts = {finding.verdict for finding in self.findings.values()}
        return self.problem is None and verdicts <= {"holds", "not needed"}


async def check_up(name: str, image: str | None = None, runtime: str | None = None) -> Checkup:
    """Start the backend and run every probe. This builds no image."""
    with tempfile.TemporaryDirectory(prefix="pinfold-probe-") as folder:
        workspace = Path(folder).resolve()
        try:
            backend = load_backend(name)
            plan = make_plan(workspace, workspace, Policy(), lambda notice: None, image, runtime)
            await backend.check_unasked(plan)
            async with open_sandbox(name, workspace=workspace, image=image, runtime=runtime):
                pass
        except OSError as error:
            return Checkup(name, str(error), confines=True, findings={})
        finally:
            forget_homes(workspace)

    turns = asyncio.Semaphore(PROBES_AT_ONCE)

    async def run(probe: Probe) -> tuple[str, Finding]:
        async with turns:
            return probe.name, await try_probe(probe, backend=name, image=image, runtime=runtime)

    return Checkup(name, None, backend.confines, dict(await asyncio.gather(*map(run, PROBES))))

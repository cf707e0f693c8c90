"""What one command costs under `bwrap`, beside `host` and @anthropic-ai/sandbox-runtime.

The workspace is a git repository, so the checks of git's control files are part of the cost.
The peer needs `socat` and `rg` on PATH. Exits with 1 if a target is missed.
"""

import asyncio
import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

from measure import (
    HERE,
    Comparison,
    elapsed_ms,
    median_ms,
    node,
    peer_package,
    print_comparisons,
    print_table,
)

from pinfold.isolation import Sandbox, open_sandbox

ROUNDS, CALLS_PER_ROUND = 20, 20
MOST_OVER_HOST_MS = 1.0


async def run_true(box: Sandbox) -> None:
    if (await box.exec([(await box.facts()).shell, "-c", "true"])).exit_code:
        sys.exit(f"The command failed under {box.name}.")


async def open_and_close(backend: str, workspace: str) -> None:
    async with open_sandbox(backend, workspace=workspace):
        pass


def peer_ms(peer: "subprocess.Popen[str]") -> float:
    assert peer.stdin and peer.stdout
    print(file=peer.stdin, flush=True)
    return float(peer.stdout.readline() or sys.exit("sandbox-runtime failed."))


async def compare(workspace: str) -> bool:
    package = peer_package("@anthropic-ai/sandbox-runtime")
    argv = [node(), str(HERE / "bwrap_calls_peer.mjs"), str(package), "true"]
    pipe = subprocess.PIPE
    times: dict[str, list[float]] = {"bwrap": [], "host": [], "peer": []}
    with subprocess.Popen(argv, cwd=workspace, stdin=pipe, stdout=pipe, text=True) as peer:
        async with (
            open_sandbox("bwrap", workspace=workspace) as confined,
            open_sandbox("host", workspace=workspace) as bare,
        ):
            for _ in range(ROUNDS):
                times["peer"].append(peer_ms(peer))
                for box in (confined, bare) * CALLS_PER_ROUND:
                    times[box.name].append(await elapsed_ms(partial(run_true, box)))
    ours, host, theirs = map(median, times.values())
    met = print_comparisons("sandbox-runtime", [Comparison("`bash -c true`", ours, theirs, 20)])

    starts = [await median_ms(partial(open_and_close, b, workspace), 9) for b in ("bwrap", "host")]
    is_close = ours - host <= MOST_OVER_HOST_MS
    print_table(
        ["Work", "bwrap, ms", "host, ms", "Difference", "At most", "Met"],
        [
            ["`bash -c true`", ours, host, ours - host, MOST_OVER_HOST_MS, is_close],
            ["Open and close", *starts, starts[0] - starts[1], "", ""],
        ],
    )
    return met and is_close


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        sys.exit(not asyncio.run(compare(folder)))
